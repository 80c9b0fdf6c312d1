# Doubles of libcuda and libcudart. Programs link the real runtime; on-gpu puts these in its place.

set(double_dir ${LEAT_TEST_BIN_DIR}/../cuda-double)

add_library(cuda-double-driver SHARED call.c control.c copy.c device.c engine.c errors.c memory.c
  module.c order.c pointers.c ptx_parse.c ptx_run.c sharing.c stream.c)
set_target_properties(cuda-double-driver PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1)
target_link_options(cuda-double-driver PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:-z,nodelete)
# The interpreter checks a kernel's accesses itself, and is slow enough.
set_source_files_properties(ptx_run.c PROPERTIES COMPILE_OPTIONS "-O2;-fno-sanitize=address,undefined")

add_library(cuda-double-runtime SHARED runtime.c runtime_kernels.c)
set_target_properties(cuda-double-runtime PROPERTIES
  OUTPUT_NAME cudart SUFFIX .so.${CUDAToolkit_VERSION_MAJOR})
target_compile_options(cuda-double-runtime PRIVATE -fplt)
target_link_options(cuda-double-runtime PRIVATE LINKER:--default-symver LINKER:-z,lazy)

add_executable(on-gpu on_gpu.c)
add_dependencies(on-gpu cuda-double-driver cuda-double-runtime)

foreach(target cuda-double-driver cuda-double-runtime on-gpu)
  set_target_properties(${target} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${double_dir})
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR})
  target_include_directories(${target} SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  target_link_libraries(${target} PRIVATE Threads::Threads ${CMAKE_DL_LIBS} m)
endforeach()

# leat_add_test for a program that uses CUDA. KERNELS names its .cu files.
function(leat_add_gpu_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "INTERNAL" "TIMEOUT" "SOURCES;KERNELS;LIBRARIES;LABELS;SERIAL")
  if(arg_INTERNAL)
    set(options INTERNAL)
  endif()
  leat_add_test(${name} ${options} SOURCES ${arg_SOURCES} LIBRARIES ${arg_LIBRARIES} CUDA::cudart
    LABELS gpu ${arg_LABELS} TIMEOUT ${arg_TIMEOUT} SERIAL ${arg_SERIAL} LAUNCHER on-gpu)
  foreach(source IN LISTS arg_KERNELS)
    leat_add_kernels(${name} ${source})
  endforeach()
  set_property(GLOBAL APPEND PROPERTY LEAT_GPU_SUITES ${name})
endfunction()

leat_add_gpu_test(cuda-double SOURCES proof/rules.c KERNELS proof/kernels.cu)
