# Adds the CUDA back end to the samebits target.

find_package(CUDAToolkit 12.4 REQUIRED)
# Only the sort of an index is compiled ahead of time. These cover sm_75 to sm_120, and the driver
# compiles the PTX of sm_90 for any other GPU.
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  set(architectures 75-real 80-real 90)
  if(CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.8)
    list(APPEND architectures 100-real 120-real)
  endif()
  set(CMAKE_CUDA_ARCHITECTURES ${architectures} CACHE STRING "GPU architectures")
endif()
enable_language(CUDA)
set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)  # CMake knows this only from 3.25.2
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
message(STATUS "samebits: GPU architectures ${CMAKE_CUDA_ARCHITECTURES}")

# All other kernels are compiled at first use, from these files.
file(GLOB_RECURSE embedded RELATIVE ${PROJECT_SOURCE_DIR} CONFIGURE_DEPENDS src/*.hpp src/*.cuh)
list(FILTER embedded INCLUDE REGEX "/kernels/|/formulas/|^src/ops/[a-z_]+\\.hpp$")
list(REMOVE_ITEM embedded src/ops/loader_name.hpp src/ops/lookup.hpp src/ops/recipes.hpp)
list(APPEND embedded src/core/dtypes.hpp src/core/layout.hpp src/core/portable.hpp
  include/samebits/detail/extreme.cuh include/samebits/detail/fold.cuh include/samebits/dtype.hpp)
add_custom_command(OUTPUT ${PROJECT_BINARY_DIR}/embedded.cpp
  COMMAND ${CMAKE_COMMAND} "-DFILES=${embedded}" -DOUTPUT=${PROJECT_BINARY_DIR}/embedded.cpp
          -P cmake/embed.cmake
  DEPENDS ${embedded} cmake/embed.cmake WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} VERBATIM)

target_sources(samebits PRIVATE
  ${PROJECT_BINARY_DIR}/embedded.cpp
  src/runtime/cuda/alarm.cpp
  src/runtime/cuda/cache.cpp
  src/runtime/cuda/compiler.cpp
  src/runtime/cuda/device.cpp
  src/runtime/cuda/kernel.cpp
  src/runtime/cuda/launch.cpp
  src/runtime/cuda/memory.cpp
  src/runtime/cuda/nvrtc.cpp
  src/runtime/cuda/tensor_map.cpp
  src/scatter/sort/gpu.cu)
set_source_files_properties(src/runtime/cuda/nvrtc.cpp PROPERTIES
  COMPILE_DEFINITIONS SAMEBITS_CUDA_MAJOR=${CUDAToolkit_VERSION_MAJOR})
# Under the override a bad index asserts, as in torch, so a release keeps the kernels' assertions.
target_compile_options(samebits PRIVATE
  "$<$<COMPILE_LANGUAGE:CUDA>:-Xfatbin=-compress-all;-UNDEBUG>")
set_target_properties(samebits PROPERTIES
  CUDA_STANDARD 20 CUDA_ARCHITECTURES "${CMAKE_CUDA_ARCHITECTURES}")
# The static runtime loads the driver on first use, so the library also runs where there is none.
target_link_libraries(samebits PRIVATE CUDA::cudart_static ${CMAKE_DL_LIBS})
