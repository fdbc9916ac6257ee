add_library(samebits_peers MODULE peers.cu)
add_executable(samebits_primitives primitives.cu)
target_include_directories(samebits_primitives PRIVATE ${PROJECT_SOURCE_DIR}/include)
set_target_properties(samebits_peers samebits_primitives PROPERTIES CUDA_STANDARD 17)
