# shellcheck shell=bash
# Usage, in bash or zsh, from any folder:  source path/to/setup_env.sh
#
# Tells other tools about the CUPTI that the examples use; the examples themselves
# need none of this. It sets CUPTI_PATH and LD_LIBRARY_PATH, CUPTI_INCLUDE_DIR if the
# headers are there, and CUDA_HOME and PATH if there is a toolkit.

cupti_setup_env() {
    # Not `path`: zsh ties that name to PATH.
    local report folder toolkit headers
    report=$("$(dirname "$(readlink -f "$1")")/scripts/locate.sh") || return 1
    folder=$(dirname "$(sed -n 's/^path=//p' <<<"$report")")
    toolkit=$(sed -n 's/^toolkit=//p' <<<"$report")

    export CUPTI_PATH="$folder"
    if [[ :${LD_LIBRARY_PATH-}: != *:"$folder":* ]]; then
        export LD_LIBRARY_PATH="$folder${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
    fi
    for headers in "${folder%/*}/include" "${folder%/*/*}/include"; do
        if [[ -f $headers/cupti.h ]]; then
            export CUPTI_INCLUDE_DIR="$headers"
            break
        fi
    done
    if [[ -n $toolkit ]]; then
        export CUDA_HOME="$toolkit"
        [[ :$PATH: == *:"$toolkit/bin":* ]] || export PATH="$toolkit/bin:$PATH"
    fi
}

if [[ ${BASH_SOURCE[0]-} == "$0" || ${ZSH_EVAL_CONTEXT-} == toplevel ]]; then
    echo "A program cannot change its caller's environment. Run: source $0" >&2
    exit 1
fi
# zsh has no BASH_SOURCE, and puts the sourced file in $0.
if cupti_setup_env "${BASH_SOURCE[0]:-$0}"; then
    unset -f cupti_setup_env
else
    unset -f cupti_setup_env
    return 1
fi
