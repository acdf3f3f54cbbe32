find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module NumPy)

file(GLOB sources CONFIGURE_DEPENDS native/*.c)
Python_add_library(_native MODULE ${sources})
set_target_properties(_native PROPERTIES SUFFIX .abi3.so)
target_link_libraries(_native PRIVATE client client_builder client_manifest)
# Debian's python3-numpy puts its own headers among Python's, and what is built with those cannot load in NumPy 2.
target_include_directories(_native SYSTEM BEFORE PRIVATE ${Python_NumPy_INCLUDE_DIRS})
target_link_options(_native PRIVATE LINKER:--exclude-libs,ALL)
install(TARGETS _native DESTINATION phonocache)

# The package starts these copies, wherever pip has put the commands and whatever is on $PATH.
install(PROGRAMS $<TARGET_FILE:phonocached> $<TARGET_FILE:phonocache> DESTINATION phonocache/libexec)
