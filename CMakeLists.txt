cmake_minimum_required(VERSION 3.25)
project(samebits VERSION 0.1.0 LANGUAGES CXX)

include(CheckLanguage)
include(GNUInstallDirs)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

check_language(CUDA)
string(COMPARE NOTEQUAL "${CMAKE_CUDA_COMPILER}" "NOTFOUND" nvcc_found)
option(SAMEBITS_CUDA "Build the CUDA back end" ${nvcc_found})
option(SAMEBITS_TESTS "Build the C++ tests, examples and benchmark kernels" OFF)
option(SAMEBITS_WERROR "Treat warnings as errors" OFF)
message(STATUS "samebits: CUDA back end ${SAMEBITS_CUDA}")

set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_COMPILE_WARNING_AS_ERROR ${SAMEBITS_WERROR})

# A capability's host code is the .cpp files in its folder.
file(GLOB sources CONFIGURE_DEPENDS
  src/core/*.cpp src/ops/*.cpp src/ops/cpu/table.cpp src/runtime/cpu/*.cpp
  src/reduce/*.cpp src/reduce/strided/*.cpp src/rowwise/*.cpp src/scatter/*.cpp
  src/scatter/sort/cpu.cpp src/shard/*.cpp src/sweep/*.cpp src/norm/*.cpp src/loss/*.cpp
  src/product/*.cpp src/scan/*.cpp src/attention/*.cpp src/pointwise/*.cpp src/exact/*.cpp)
add_library(samebits STATIC ${sources})
add_library(samebits::samebits ALIAS samebits)
target_compile_features(samebits PUBLIC cxx_std_20)
target_include_directories(samebits
  PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
         $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>
  PRIVATE src)
# The floating-point flags are part of the contract. They follow the user's, so they win.
target_compile_options(samebits PRIVATE
  "$<$<COMPILE_LANGUAGE:CXX>:-fno-fast-math;-ffp-contract=off;-Wall;-Wextra>"
  "$<$<COMPILE_LANGUAGE:CUDA>:--fmad=false;--ftz=false;--prec-div=true;--prec-sqrt=true;--expt-relaxed-constexpr>")

include(cmake/cpu.cmake)
if(SAMEBITS_CUDA)
  include(cmake/cuda.cmake)
else()
  target_sources(samebits PRIVATE src/runtime/cuda/absent.cpp src/scatter/sort/absent.cpp)
endif()

if(SKBUILD)
  add_subdirectory(python/bindings)
  install(DIRECTORY include DESTINATION samebits COMPONENT python)
endif()
if(SAMEBITS_TESTS)
  enable_testing()
  find_package(GTest REQUIRED)
  add_subdirectory(tests/cpp)
  if(SAMEBITS_CUDA)
    if(DEFINED ENV{SAMEBITS_TEST_ARCHITECTURES})
      set(CMAKE_CUDA_ARCHITECTURES $ENV{SAMEBITS_TEST_ARCHITECTURES})
    endif()
    add_subdirectory(tests/cuda)
    add_subdirectory(bench)
  endif()
endif()
include(cmake/install.cmake)
