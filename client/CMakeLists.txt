add_subdirectory(lib)
add_subdirectory(cli)
if(ESPEAK_FOUND)
  add_subdirectory(espeak)
endif()
if(SKBUILD)
  add_subdirectory(python)
else()
  add_subdirectory(reference)
endif()

# `phonocache run --patch` finds this from its own place, in the build directory too.
configure_file(startup/sitecustomize.py ${PROJECT_BINARY_DIR}/share/phonocache/startup/sitecustomize.py COPYONLY)
install(FILES startup/sitecustomize.py DESTINATION ${data_dir}/phonocache/startup)
