# shellcheck shell=bash
# Completion for weir, made from its --help.

_weir_describe() {
    case $1 in
    # @COMMANDS@
    esac
}

# With no reply, bash offers files.
_weir() {
    local subcommands flags chosen=weir word previous=
    _weir_describe "$chosen"
    for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
        [[ $word != -- ]] || return 0
        if [[ $previous != -c && -n $word && " $subcommands " == *" $word "* ]]; then
            chosen+=" $word"
            _weir_describe "$chosen"
        fi
        previous=$word
    done
    [[ $previous != -c ]] || return 0
    word=${COMP_WORDS[COMP_CWORD]}
    [[ $word != -* ]] || subcommands=$flags
    mapfile -t COMPREPLY < <(compgen -W "$subcommands" -- "$word")
}

complete -o default -F _weir weir
