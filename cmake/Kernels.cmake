# For the examples, benchmarks and tests that use CUDA's runtime. The library does not.

if(LEAT_HAVE_CUDA AND CUDAToolkit_NVCC_EXECUTABLE AND CUDAToolkit_VERSION_MAJOR EQUAL 13)
  set(LEAT_CUDA_PROGRAMS ON)
  # Unlike DT_RPATH, DT_RUNPATH gives way to LD_LIBRARY_PATH, by which the double is put in.
  set_property(TARGET CUDA::cudart APPEND PROPERTY INTERFACE_LINK_OPTIONS LINKER:--enable-new-dtags)
endif()

# Adds a .cu file to a C program. It becomes PTX for the oldest GPU that the toolkit knows, which
# the driver compiles for the one at hand and the tests' double interprets, so it is not compressed.
# The host side needs no C++ library. CMake's CUDA language would add seconds to every configure.
function(leat_add_kernels target source)
  get_filename_component(name ${source} NAME_WE)
  get_filename_component(source ${source} ABSOLUTE)
  set(object ${CMAKE_CURRENT_BINARY_DIR}/${target}-${name}.o)
  add_custom_command(OUTPUT ${object} DEPENDS ${source} DEPFILE ${object}.d VERBATIM
    COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -O2 -arch=compute_75 -code=compute_75 --no-compress
      -Xcompiler=-fPIC,-fno-exceptions,-fno-threadsafe-statics
      -I${PROJECT_SOURCE_DIR} -I${PROJECT_SOURCE_DIR}/include
      -MMD -MF ${object}.d -c ${source} -o ${object})
  target_sources(${target} PRIVATE ${object})
endfunction()
