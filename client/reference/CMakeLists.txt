add_executable(write_reference main.c)
target_link_libraries(write_reference PRIVATE cli)

# reference(FILE DESTINATION COMMAND...) installs what the command prints.
function(reference file destination)
  add_custom_command(OUTPUT ${file} COMMAND ${ARGN} > ${file} DEPENDS write_reference phonocached)
  add_custom_target(reference_${file} ALL DEPENDS ${file})
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${file} DESTINATION ${data_dir}/${destination})
endfunction()

reference(phonocache.1 man/man1 write_reference)
reference(phonocached.8 man/man8 phonocached --help | $<TARGET_FILE:write_reference> phonocached 8
          "serve a checksummed cache for speech training")
if(ESPEAK_FOUND)
  reference(phonocache-espeak.1 man/man1 phonocache-espeak --help | $<TARGET_FILE:write_reference> phonocache-espeak 1
            "turn text into phoneme IDs with espeak-ng")
endif()

install(FILES completions/phonocache.bash DESTINATION ${data_dir}/bash-completion/completions RENAME phonocache)
install(FILES completions/_phonocache DESTINATION ${data_dir}/zsh/vendor-completions)
install(FILES completions/phonocache.fish DESTINATION ${data_dir}/fish/vendor_completions.d)
