# The command carries this library inside itself. It goes into other people's programs, which have no sanitizer.
add_library(preload MODULE trace_files.c)
target_compile_options(preload PRIVATE -fno-sanitize=all)
target_link_options(preload PRIVATE -fno-sanitize=all -s)
target_link_libraries(preload PRIVATE ${CMAKE_DL_LIBS})

# The assembler includes it, which link-time optimization cannot follow.
set(library ${CMAKE_CURRENT_BINARY_DIR}/libpreload.so)
add_dependencies(client_builder preload)
target_include_directories(client_builder PRIVATE .)
set_source_files_properties(../builder/producers/reads.c TARGET_DIRECTORY client_builder PROPERTIES
  COMPILE_OPTIONS -fno-lto COMPILE_DEFINITIONS "PRELOAD_LIBRARY=\"${library}\"" OBJECT_DEPENDS ${library})
