# shellcheck shell=bash disable=SC2162
# The line is split here, as bash would also split it at the "=" of an option and the "@" of a variant.
_phonocache() {
    local line=${COMP_LINE:0:COMP_POINT} words part word kept
    read -a words <<<"${line//[\"\']/}"
    [[ $line != *[^\\]' ' ]] || words+=('')
    read part <<<"$2"
    kept=$((${#words[-1]} - ${#part}))
    COMPREPLY=()
    while IFS=$'\t' read -r word _; do
        printf -v word %q "${word:kept}"
        COMPREPLY+=("$word")
    done < <(phonocache --complete "${words[@]:1}" 2>/dev/null)
}
complete -o default -F _phonocache phonocache
