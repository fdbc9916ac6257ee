# Adds the CPU back end to the samebits target.

find_package(OpenMP REQUIRED COMPONENTS CXX)
target_link_libraries(samebits PRIVATE OpenMP::OpenMP_CXX)

option(SAMEBITS_HIGHWAY "Use Highway, if it is found, for each instruction set of the CPU" ON)
find_path(SAMEBITS_HIGHWAY_INCLUDE hwy/highway.h)
if(SAMEBITS_HIGHWAY AND SAMEBITS_HIGHWAY_INCLUDE)
  target_include_directories(samebits SYSTEM PRIVATE
    $<$<COMPILE_LANGUAGE:CXX>:${SAMEBITS_HIGHWAY_INCLUDE}>)
  target_compile_definitions(samebits PRIVATE $<$<COMPILE_LANGUAGE:CXX>:SAMEBITS_HIGHWAY>)
else()
  message(WARNING "samebits: without Highway (libhwy-dev), the CPU takes the slow portable path")
endif()

set(loops src/cpu/kernels.cpp src/cpu/elementwise.cpp)
foreach(shard 1 2 3)
  set(source ${PROJECT_BINARY_DIR}/cpu_kernels_${shard}.cpp)
  file(CONFIGURE OUTPUT ${source}
       CONTENT "#define SAMEBITS_CPU_SHARD ${shard}\n#include \"cpu/kernels.cpp\"\n")
  list(APPEND loops ${source})
endforeach()
# These let branches and square roots become vector code, and change no result.
set_source_files_properties(${loops} PROPERTIES COMPILE_OPTIONS
  "-fno-trapping-math;-fno-math-errno;$<$<CXX_COMPILER_ID:GNU>:--param=max-unswitch-insns=1000>")
target_sources(samebits PRIVATE ${loops}
  src/cpu/dispatch.cpp
  src/cpu/grouping.cpp
  src/cpu/groups.cpp
  src/cpu/narrow_groups.cpp
  src/cpu/normalize.cpp
  src/cpu/parts.cpp
  src/cpu/reduce.cpp
  src/cpu/rows.cpp
  src/cpu/threads.cpp)
