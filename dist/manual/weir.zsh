#compdef weir
# Completion for weir, made from its --help.

local subcommands flags
local chosen=weir word previous

_weir_describe() {
    case $1 in
    # @COMMANDS@
    esac
}

_weir_describe $chosen
for word in ${words[2,CURRENT-1]}; do
    if [[ $word == -- ]]; then
        subcommands= flags=
    elif [[ $previous != -c && " $subcommands " == *" $word "* ]]; then
        chosen+=" $word"
        _weir_describe $chosen
    fi
    previous=$word
done
[[ $PREFIX != -* ]] || subcommands=$flags
if [[ $previous != -c && -n $subcommands ]]; then
    compadd -- ${=subcommands}
else
    _files
fi
