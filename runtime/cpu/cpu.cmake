# The CPU back end's sources and libraries.
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(TBB 2021 REQUIRED)
# oneDNN's own CMake package asks for the OpenCL headers on Debian and Ubuntu.
find_path(DNNL_INCLUDE_DIR oneapi/dnnl/dnnl.hpp REQUIRED)
find_library(DNNL_LIBRARY dnnl REQUIRED)

file(GLOB cpu_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.cpp)
file(GLOB cpu_loops CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/loops/*.cpp)
if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(FILTER cpu_loops EXCLUDE REGEX "/avx[0-9]+\\.cpp$")
endif()
# Neither flag gives up NaN, infinity or the order of a sum.
set_source_files_properties(${cpu_loops} PROPERTIES
  COMPILE_OPTIONS "-ffp-contract=fast;-fno-math-errno")

target_sources(ringside_runtime PRIVATE ${cpu_sources} ${cpu_loops})
target_include_directories(ringside_runtime SYSTEM PRIVATE ${DNNL_INCLUDE_DIR})
target_link_libraries(ringside_runtime PRIVATE OpenMP::OpenMP_CXX TBB::tbb ${DNNL_LIBRARY})
