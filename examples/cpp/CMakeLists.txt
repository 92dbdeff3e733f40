cmake_minimum_required(VERSION 3.16)
project(measure_noise CXX)

find_package(PkgConfig REQUIRED)
pkg_check_modules(avdenoise REQUIRED IMPORTED_TARGET avdenoise)

add_executable(measure_noise measure_noise.cpp)
target_compile_features(measure_noise PRIVATE cxx_std_17)
target_link_libraries(measure_noise PRIVATE PkgConfig::avdenoise)
