function __phonocache_candidates
    set -l current (commandline --current-token --cut-at-cursor | string unescape)
    phonocache --complete (commandline --tokenize --current-process --cut-at-cursor)[2..] "$current" 2>/dev/null | string match --entire --regex .
    or __fish_complete_path "$current"
end
complete --command phonocache --no-files --arguments '(__phonocache_candidates)'
