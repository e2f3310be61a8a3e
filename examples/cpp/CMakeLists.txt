cmake_minimum_required(VERSION 3.20)
project(keyfold_example LANGUAGES CXX)

find_package(keyfold REQUIRED)
add_executable(mean_by_key mean_by_key.cpp)
target_link_libraries(mean_by_key PRIVATE keyfold::keyfold)
