add_layer(cli . PUBLIC client_builder client_transfer client_formats PRIVATE PkgConfig::UTF8PROC)

# The frameworks that `run --patch` takes are the keys of MODULES in this file, whose change runs CMake again.
set(startup ../startup/sitecustomize.py)
file(STRINGS ${startup} patches REGEX "^    \"[a-z0-9_]+\": ")
list(TRANSFORM patches REPLACE "^ *(\"[^\"]*\").*" "\\1")
list(JOIN patches ", " patches)
string(REGEX REPLACE "\", \"([^,]*)$" " or \\1" choice "${patches}")
string(REPLACE "\", \"" ", " choice "${choice}")
set_source_files_properties(commands/cmd_run.c PROPERTIES COMPILE_DEFINITIONS "PATCHES=${patches};PATCH_CHOICE=${choice}")

add_executable(phonocache main.c)
target_link_libraries(phonocache PRIVATE cli)
install(TARGETS phonocache DESTINATION ${program_dir})
