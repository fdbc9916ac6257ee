# Installs the library as a CMake package.
include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/samebits)
configure_package_config_file(cmake/samebitsConfig.cmake.in samebitsConfig.cmake
                              INSTALL_DESTINATION ${package_dir})
write_basic_package_version_file(samebitsConfigVersion.cmake COMPATIBILITY SameMajorVersion)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME library)
install(TARGETS samebits EXPORT samebitsTargets)
install(DIRECTORY include/samebits TYPE INCLUDE)
install(EXPORT samebitsTargets NAMESPACE samebits:: DESTINATION ${package_dir})
install(FILES ${PROJECT_BINARY_DIR}/samebitsConfig.cmake
              ${PROJECT_BINARY_DIR}/samebitsConfigVersion.cmake
        DESTINATION ${package_dir})
