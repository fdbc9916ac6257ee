# The primitives need only the include folder and C++17, so these tests link no samebits.
add_executable(samebits_primitive_tests block_test.cu operations_test.cu warp_test.cu)
target_include_directories(samebits_primitive_tests PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_compile_options(samebits_primitive_tests PRIVATE --extended-lambda)
target_link_libraries(samebits_primitive_tests PRIVATE GTest::gtest_main)
set_target_properties(samebits_primitive_tests PROPERTIES CUDA_STANDARD 17)
set_source_files_properties(operations_test.cu PROPERTIES COMPILE_OPTIONS --use_fast_math)

add_executable(fused_row_sums ${PROJECT_SOURCE_DIR}/examples/fused_row_sums.cu)
target_link_libraries(fused_row_sums PRIVATE samebits)

add_executable(samebits_elementary_tests elementary_test.cu)
target_include_directories(samebits_elementary_tests PRIVATE
  ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_compile_options(samebits_elementary_tests PRIVATE
  --fmad=false --expt-relaxed-constexpr -Xcompiler=-ffp-contract=off)
target_link_libraries(samebits_elementary_tests PRIVATE GTest::gtest_main)
set_target_properties(samebits_elementary_tests PROPERTIES CUDA_STANDARD 20)
