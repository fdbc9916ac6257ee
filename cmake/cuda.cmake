# Adds the CUDA back end to the samebits target.

if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  execute_process(COMMAND nvidia-smi -L RESULT_VARIABLE no_gpu OUTPUT_QUIET ERROR_QUIET)
  if(no_gpu)
    set(architectures 90)
  else()
    set(architectures native)
  endif()
  set(CMAKE_CUDA_ARCHITECTURES ${architectures} CACHE STRING "GPU architectures")
endif()
enable_language(CUDA)
set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)  # CMake knows this only from 3.25.2
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
find_package(CUDAToolkit 12.4 REQUIRED)
message(STATUS "samebits: GPU architectures ${CMAKE_CUDA_ARCHITECTURES}")

set(shards 16)
foreach(number RANGE 1 ${shards})
  math(EXPR shard "${number} - 1")
  set(source ${PROJECT_BINARY_DIR}/kernels_${shard}.cu)
  file(CONFIGURE OUTPUT ${source}
       CONTENT "#define SAMEBITS_KERNEL_SHARD ${shard}\n#include \"cuda/kernels.cu\"\n")
  target_sources(samebits PRIVATE ${source})
endforeach()
target_sources(samebits PRIVATE
  src/cuda/gpu.cpp src/cuda/grouping.cu src/cuda/groups.cu src/cuda/launch.cpp src/cuda/memory.cpp
  src/cuda/normalize.cu src/cuda/parts.cu)
target_compile_definitions(samebits PRIVATE SAMEBITS_KERNEL_SHARDS=${shards})
target_compile_options(samebits PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:-Xfatbin=-compress-all>)
set_target_properties(samebits PROPERTIES
  CUDA_STANDARD 20 CUDA_ARCHITECTURES "${CMAKE_CUDA_ARCHITECTURES}")
# The static runtime loads the driver on first use, so the library also runs where there is none.
target_link_libraries(samebits PRIVATE CUDA::cudart_static)
