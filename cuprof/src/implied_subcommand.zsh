    # The subcommand may be left out. It is then report before a recording, and otherwise record.
    local subcommands=(SUBCOMMANDS)
    if (( CURRENT == 2 )) && [[ $words[2] != -* ]]; then
        _alternative 'subcommands: :_cuprof_commands' 'commands: :_command_names -e' 'files:file:_files'
        return
    elif (( ! $subcommands[(Ie)$words[2]] )); then
        [[ $words[2] == *.cuprof(|.gz) ]] && words[2,1]=(report) || words[2,1]=(record)
        (( CURRENT += 1 ))
    fi
