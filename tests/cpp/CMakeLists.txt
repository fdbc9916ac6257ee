add_executable(samebits_tests api_test.cpp attention_test.cpp embedding_test.cpp exact_test.cpp
  groups_test.cpp layers_test.cpp layout_test.cpp map_test.cpp panels_test.cpp plan_test.cpp
  product_plan_test.cpp product_test.cpp scan_test.cpp tiles_test.cpp vocabulary_test.cpp)
target_include_directories(samebits_tests PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(samebits_tests PRIVATE samebits GTest::gtest_main)
if(SAMEBITS_CUDA)
  target_sources(samebits_tests PRIVATE gpu_test.cpp)
  target_link_libraries(samebits_tests PRIVATE CUDA::cudart_static)
endif()

add_executable(samebits_fingerprint fingerprint.cpp)
target_include_directories(samebits_fingerprint PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(samebits_fingerprint PRIVATE samebits)
