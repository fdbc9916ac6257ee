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

# The folding loops take most of the build, so they are dealt round several translation units.
set(loops src/ops/cpu/loops.cpp src/ops/cpu/readers.cpp src/rowwise/cpu_loops.cpp
  src/scatter/cpu_loops.cpp src/sweep/cpu_loops.cpp src/product/cpu_loops.cpp
  src/scan/cpu_loops.cpp src/attention/cpu_loops.cpp src/exact/cpu_loops.cpp)
foreach(unit 1 2 3)
  set(source ${PROJECT_BINARY_DIR}/loops_${unit}.cpp)
  file(CONFIGURE OUTPUT ${source}
       CONTENT "#define SAMEBITS_LOOP_UNIT ${unit}\n#include \"ops/cpu/loops.cpp\"\n")
  list(APPEND loops ${source})
endforeach()
# These let branches and square roots become vector code, and change no result.
set_source_files_properties(${loops} PROPERTIES COMPILE_OPTIONS
  "-fno-trapping-math;-fno-math-errno;$<$<CXX_COMPILER_ID:GNU>:--param=max-unswitch-insns=1000>")

# Most masked operations are compiled once, as scalar code.
set(masked ${PROJECT_BINARY_DIR}/loops_masked.cpp)
file(CONFIGURE OUTPUT ${masked} CONTENT
     "#undef SAMEBITS_HIGHWAY\n#define SAMEBITS_LOOP_UNIT 4\n#include \"ops/cpu/loops.cpp\"\n")
set_source_files_properties(${masked} PROPERTIES COMPILE_OPTIONS "$<$<CONFIG:Release>:-O1>")
target_sources(samebits PRIVATE ${loops} ${masked})

# GCC 12 may move pairs of floats through MMX registers, which spoils later long double arithmetic.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_compile_options(samebits PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-mno-mmx>)
endif()
