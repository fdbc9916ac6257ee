find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)

# The domain keeps our translation of standard exceptions away from other nanobind modules.
nanobind_add_module(_core NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN samebits
  array.cpp attention.cpp bags.cpp compile.cpp errors.cpp groups.cpp losses.cpp module.cpp norms.cpp
  parts.cpp pointwise.cpp products.cpp reductions.cpp row_wise.cpp scans.cpp)
target_include_directories(_core PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(_core PRIVATE SAMEBITS_VERSION="${PROJECT_VERSION}")
target_link_libraries(_core PRIVATE samebits)
# Keeps this copy of the CUDA runtime apart from those of torch, CuPy and JAX.
target_link_options(_core PRIVATE $<$<PLATFORM_ID:Linux>:LINKER:--exclude-libs,ALL>)
install(TARGETS _core DESTINATION samebits COMPONENT python)
