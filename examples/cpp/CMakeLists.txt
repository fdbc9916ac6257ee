cmake_minimum_required(VERSION 3.25)
project(row_sums LANGUAGES CXX)

find_package(samebits REQUIRED)
add_executable(row_sums row_sums.cpp)
target_link_libraries(row_sums PRIVATE samebits::samebits)
