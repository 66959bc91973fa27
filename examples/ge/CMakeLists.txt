# Needs CANN's environment and the installed operator package:
#   cmake -S examples/ge -B build/ge && cmake --build build/ge && build/ge/test_geir_ball_query
cmake_minimum_required(VERSION 3.16)
project(ascend3d_ge_examples LANGUAGES CXX)

find_path(ASCEND3D_PROTO ascend3d_proto.h
    HINTS ENV ASCEND_CUSTOM_OPP_PATH "$ENV{ASCEND_OPP_PATH}/vendors/ascend3d"
    PATH_SUFFIXES op_proto/inc)
if(NOT ASCEND3D_PROTO)
    message(FATAL_ERROR "The ascend3d operator package is not installed. Run `ascend3d package`.")
endif()

add_executable(test_geir_ball_query test_geir_ball_query.cpp)
target_compile_features(test_geir_ball_query PRIVATE cxx_std_17)
target_compile_options(test_geir_ball_query PRIVATE -ffp-contract=off)
target_compile_definitions(test_geir_ball_query PRIVATE _GLIBCXX_USE_CXX11_ABI=0)
target_include_directories(test_geir_ball_query PRIVATE "${ASCEND3D_PROTO}" "$ENV{ASCEND_HOME_PATH}/include")
target_link_directories(test_geir_ball_query PRIVATE "$ENV{ASCEND_HOME_PATH}/lib64")
target_link_libraries(test_geir_ball_query PRIVATE ge_runner graph graph_base)
