# Reads each command's --help, after a line "@command NAME", and then prints a template with
# @VERSION@, @DATE@ and these lines filled in:
#
#   @SYNOPSIS@   the usage lines
#   @COMMANDS@   a subsection for each command
#   @COMMON@     the flags that most commands take
#   @SETTINGS@   what -o takes

function escaped(text) {
    gsub(/\\/, "\\e", text)
    gsub(/-/, "\\-", text)
    gsub(/'/, "\\(aq", text)
    sub(/^\./, "\\\\\\&.", text)
    return text
}

function add_row(term, meaning,    row) {
    row = ".TP\n\\fB" escaped(term) "\\fR\n" escaped(meaning)
    if (!(row in takers))
        rows[++row_count] = row
    takers[row] = takers[row] (takers[row] == "" ? "" : ", ") command
    taker_count[row]++
    if (heading ~ / -o /) {
        is_setting[row] = 1
        if (!takes_settings[command]++)
            setters = setters (setters == "" ? "" : ", ") command
    } else {
        flags[command, ++flag_count[command]] = row
    }
}

function is_common(row) {
    return !(row in is_setting) && taker_count[row] > command_count / 2
}

function print_shared(row, everybody) {
    print row (takers[row] == everybody ? "" : "; only for " takers[row])
}

function print_command(name,    i) {
    printf ".SS %s\n%s.PP\n%s", name, usage[name], prose[name]
    for (i = 1; i <= flag_count[name]; i++)
        if (!is_common(flags[name, i]))
            print flags[name, i]
}

NR == FNR {
    if ($1 == "@command") {
        commands[++command_count] = command = $2
        all = all (all == "" ? "" : ", ") command
        heading = "Usage:"
    } else if (heading == "Usage:") {
        sub(/^Usage:/, "")
        if ($0 == "")
            heading = ""
        else if ($2 == command || $2 == "[" command "]")
            usage[command] = usage[command] usage_line()
    } else if (/^[A-Z].*:$/ && after_gap) {
        heading = $0
    } else if (heading == "") {
        if ($0 != "")
            prose[command] = prose[command] (after_gap && prose[command] != "" ? ".PP\n" : "") \
                escaped($0) "\n"
    } else if (/^   /) {
        sub(/^ +/, "")
        add_row(long_term, $0)
    } else if (match(substr($0, 3), /  +/)) {
        add_row(substr($0, 3, RSTART - 1), substr($0, 2 + RSTART + RLENGTH))
    } else {
        long_term = substr($0, 3)
    }
    after_gap = $0 == ""
    next
}

function usage_line(    rest) {
    rest = substr($0, index($0, $1) + length($1) + 1)
    return ".SY " escaped($1) "\n" escaped(rest) "\n.YS\n"
}

$0 == "@SYNOPSIS@" {
    for (i = 1; i <= command_count; i++)
        printf "%s", usage[commands[i]]
    next
}

$0 == "@COMMANDS@" {
    for (i = 1; i <= command_count; i++)
        print_command(commands[i])
    next
}

$0 == "@COMMON@" {
    for (i = 1; i <= row_count; i++)
        if (is_common(rows[i]))
            print_shared(rows[i], all)
    next
}

$0 == "@SETTINGS@" {
    print "These commands take them: " setters "."
    for (i = 1; i <= row_count; i++)
        if (rows[i] in is_setting)
            print_shared(rows[i], setters)
    next
}

{
    sub(/@VERSION@/, version)
    sub(/@DATE@/, date)
    print
}
