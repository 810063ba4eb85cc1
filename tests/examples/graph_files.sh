# shellcheck shell=bash
# The graph reader. Sourced by tests/examples/run, in a scratch directory.

graph=(env FERRY_BUDGET=512K "${build_dir:?}/examples/graph")
path_of_four='reached=4 depth=3 distance_sum=6'
banner='%%MatrixMarket matrix coordinate pattern symmetric\n'

# reads NAME TEXT [SOURCE [ANSWER]]: by default, the text holds the path 1 - 2 - 3 - 4.
reads() {
    printf '%b' "$2" >g.txt
    check "graph reads $1" prints "${4:-$path_of_four}" "${graph[@]}" g.txt --source "${3:-1}"
}

# rejects NAME TEXT MESSAGE [SOURCE]
rejects() {
    printf '%b' "$2" >g.txt
    check "graph rejects $1" refuses "$3" "${graph[@]}" g.txt --source "${4:-1}"
}

reads "edges in either direction" '2 1\n2 3\n4 3\n'
reads "loops, repeats and another component" '1 1\n1 2\n2 1\n2 3\n3 4\n8 9\n'
reads "from the middle" '1 2\n2 3\n3 4\n' 2 'reached=4 depth=2 distance_sum=4'
reads "CRLF" '1 2\r\n2 3\r\n3 4\r\n'
reads "lone CR" '1 2\r2 3\r3 4\r'
reads "a byte order mark" '\xEF\xBB\xBF1 2\n2 3\n3 4\n'
reads "no final newline" '1 2\n2 3\n3 4'
reads "comments and blank lines" '# 1 4\n\n1 2 # 1 4\n  % 1 4\n2 3\n \t\n,,\n"# 1, 4"\n3 4\n'
reads "a header" 'FromNodeId\tToNodeId\n1\t2\n2\t3\n3\t4\n'
reads "a title above a numbered header" 'Roads of Kent\n\nNode 1,Node 2\n1,2\n2,3\n3,4\n'
reads "commas and padding" ' 1 , 2\n2,3,\n3,\t4\n'
reads "semicolons" '1;2;0,5\n2;3;1,5\n3;4;2\n'
reads "quotes" '"a","b"\n"1","2"\n"2","3"\n"3","4"\n'
reads "extra columns" "1 2 4\n2 3 -0.5 x\n3 4 {'w': 1, 'v': 2}\n"
reads "columns named by the header" 'note,Target,Source\n"a, ""b"", c",1,2\n9,2,3\n,3,4\n'
reads "a column of row numbers" ',u,v\n0,1,2\n1,2,3\n2,3,4\n'
reads "ids written as floats" '1.0 2.0\n2.000e+00 3\n3 4e0\n'
reads "sparse 64-bit ids" \
    '18446744073709551615 0\n0 4294967296\n4294967296 18446744073709551614\n' 18446744073709551615
reads "a very long line" "1 2 $(printf '%0100000d' 0)\n2 3\n3 4\n"

for encoding in UTF-16LE UTF-16BE UTF-32LE UTF-32BE; do
    for mark in '' '\xEF\xBB\xBF'; do
        [[ $mark || $encoding == UTF-16* ]] || continue
        printf '%b' "$mark" '1\t2\r\n2\t3\r\n3\t4\r\n' | iconv -f UTF-8 -t $encoding >g.txt
        check "graph reads $encoding${mark:+ with a mark}" \
            prints "$path_of_four" "${graph[@]}" g.txt --source 1
    done
done
# Characters of two units, of which one straddles any boundary between reads.
wide_text() {
    { printf '# x' && printf '\xF0\x9F\x9A\xA2%.0s' {1..5000} && printf '\n1 2\n2 3\n3 4'; } |
        iconv -f UTF-8 -t UTF-16
}
check "graph reads UTF-16 from a pipe" prints "$path_of_four" "${graph[@]}" --source=1 <(wide_text)
reads "damaged UTF-16 in a comment" '#\x00\x00\xD8\n\x001\x00 \x002\x00' 1 'reached=2 .*'
rejects "damaged UTF-16 in an id" '1\x00 \x002\x00\x00\xD83\x00' "'2?3' is not a whole number"
rejects "half a character" '1\x00 \x002\x003' "line 1: the file ends in the middle of a character"
check "graph reads a pipe" prints "$path_of_four" "${graph[@]}" --source=1 <(echo $'1 2\n2 3\n3 4')

reads "Matrix Market" "$banner% note\n5 5 3\n2 1\n3 2\n4 3\n"
reads "a matrix with values" \
    '\xEF\xBB\xBF%%matrixmarket MATRIX coordinate real general\r\n4 4 3\n1 2 .5\n2 3 0\n3 4 -1'
reads "an isolated vertex" "${banner}5 5 1\n2 1\n" 5 'reached=1 depth=0 distance_sum=0'
reads "a matrix with no entries" "${banner}5 5 0\n" 3 'reached=1 depth=0 distance_sum=0'

rejects "a word" '1 2\r\n\r\n2 x\r\n' "g.txt: line 3: the second vertex id 'x' is not a whole"
rejects "a typo on the first line" 'l 2\n1 3\n' "line 1: the first vertex id 'l'"
rejects "text after the first edge" '1 2\nfrom to\n' "line 2: the first vertex id 'from'"
rejects "a lone id" '1 2\n3\n' "line 2: the second vertex id is missing"
rejects "an empty cell" '1,2\n3,,4\n' "line 2: the second vertex id is missing"
rejects "a short row under a header" 'n,w,from,to\n1,2\n3,4,1,2\n' "line 2: the first vertex id is"
rejects "a negative id" '1 -2\n' "line 1: the second vertex id '-2' is negative"
rejects "a fraction" '1 2.5\n' "'2.5' is not a whole number"
rejects "grouped digits" '1,234;5\n' "'234;5' is not a whole number"
rejects "an id past 64 bits" '1 18446744073709551616\n' "does not fit in 64 bits"
rejects "a rounded id" '1,1.23457E+11\n' "may have been rounded"
rejects "names for ids" 'ann bob\nbob cy\n' "g.txt: the file has no edges"
rejects "only comments" '# nothing\n' "g.txt: the file has no edges"
rejects "an empty file" '' "g.txt: the file is empty"
rejects "a compressed file" '\x1F\x8B\x08\x00' "g.txt: the file is compressed"
rejects "binary data" '1 2\n3 \x004\n' "line 2: found a zero byte"
rejects "an unknown source" '1 2\n' "g.txt: the source 7 is not a vertex" 7
rejects "a malformed source" '1 2\n' "the source '1st' is not a whole number" 1st
rejects "a source outside the matrix" "${banner}2 2 1\n2 1\n" "the source 3 is not a vertex" 3
rejects "a truncated matrix" "${banner}4 4 3\n2 1\n" "truncated: it ends after 1 of 3 entries"
rejects "surplus entries" "${banner}4 4 1\n2 1\n3 2\n" "line 4: more entries than the 1"
rejects "an index past the size" "${banner}4 4 1\n5 1\n" "line 3: the index 5 is outside"
rejects "an index of zero" "${banner}4 4 1\n1 0\n" "line 3: the index 0 is outside"
rejects "a short size line" "${banner}2 1\n" "line 2: the size line's entry count is missing"
rejects "a missing size line" "$banner" "the size line's row count is missing"
rejects "a matrix that is not square" "${banner}3 4 1\n1 2\n" "square matrix, not 3 by 4"
rejects "a dense matrix" '%%MatrixMarket matrix array real general\n1 1\n1\n' "coordinate format"

# ---- Formats that only a name tells from an edge list ----

# In METIS format, a triangle: its size, and then the neighbours of each vertex.
for name in g.graph G.GRAPH g.metis g.Graph.gz; do
    printf '3 3\n2 3\n1 3\n1 2\n' >$name
    check "graph rejects $name" refuses "$name: the name is that of a METIS file" \
        "${graph[@]}" $name --source 1
done
gzip <g.graph >packed.graph.gz
check "graph names METIS before compression" refuses METIS "${graph[@]}" packed.graph.gz --source 1
mkdir old.graph
for name in g.graph g.mtx old.graph/g g.graph.csv paragraph; do
    printf '1 2\n2 3\n3 4\n' >$name
    option=()
    [[ $name != *.graph && $name != *.mtx ]] || option=(--edge-list)
    check "graph reads an edge list named $name ${option[*]}" \
        prints "$path_of_four" "${graph[@]}" $name --source 1 "${option[@]}"
done
printf '%b' "${banner}4 4 3\n2 1\n3 2\n4 3\n" >g.graph
check "graph trusts a banner over a name" prints "$path_of_four" "${graph[@]}" g.graph --source 1

# ---- Thousands separators ----

grouped='a space as its thousands separator'
for space in ' ' '\xC2\xA0' '\xA0' '\xE2\x80\x89' '\xE2\x80\xAF'; do
    for row in '1_234\t5' '5\t1_234' '12_345_678\t1_000\t0.5' '1_234_567;5' '"5"\t"1_234"'; do
        rejects "the row ${row//_/$space}" "1\t2\n${row//_/$space}\n" "$grouped"
    done
    rejects "'$space' in a named column" "w\tfrom\tto\n7\t1\t2${space}000\n" "$grouped"
    reads "'$space' in an extra column" "1\t2\t1${space}000\n2\t3\n3\t4\n"
done
rejects "grouped digits on the first line" '1 000\t2 000\n' "line 1: '1 000"
rejects "grouped digits with decimals" '1 000.00\t2.00\n' "$grouped"
rejects "grouped digits beside an error" '1 000\t#N/A\n' "$grouped"
rejects "no-break spaces within spaced ids" '1\xC2\xA0000 200\n' "$grouped"
reads "ids of three digits between spaces" '1 200\n200 300 400\n300 400\t\n'
reads "a weight or a note after a tab" '1 200\t0.5\n200 300\tfar\n300 400\t# 5\n'
reads "spaces that an earlier row explains" '1 2\t7\n2 300\t7\n300\t4 100\n'
reads "no-break spaces as separators and padding" '1\xC2\xA0200\n200\xC2\xA0\t3\n3,\xC2\xA0400\n'

# ---- Spreadsheet errors ----

for error in '#N/A' '#REF!' '#VALUE!' '#DIV/0!' '#NAME?' '#####' '#NV' '#¡VALOR!' '#Н/Д' '#VÆRDI!'; do
    rejects "$error" "1\t2\n$error\t3\n" "line 2: the first vertex id '$error' is a spreadsheet's"
done
for row in '#N/A' '#REF!,' '#N/A,#N/A' '"#REF!";"3"' ' #N/A 3 far' '##### 3' '#####\t#####' \
    '#####,far,3' '3,#DIV/0!'; do
    rejects "the first row $row" "$row\n1,2\n" "is a spreadsheet's error"
done
rejects "an error in a matrix" "${banner}2 2 1\n#REF! 1\n2 1\n" "line 3: the first vertex id '#REF!'"
for comment in '#' '##########' '#####,,' '##### Roads #####' '##### 2024 #####' '### 4 nodes' \
    '#TODO!' '#NOTE! 4 nodes' '#N/A means unknown' '# N/A' '#NODES\t4' '#1\t4' '## 1 4' '#Why? 4'; do
    reads "the comment $comment" "$comment\n1 2 $comment\n$comment\n2 3\n3 4\n"
done
reads "errors in extra columns" 'w,from,to,v\n#N/A,1,2\n#####,2,3,#REF!\n5,3,4,#####\n'

check "graph names a missing file" refuses "cannot open none.txt" "${graph[@]}" none.txt --source 1
check "graph rejects a directory" refuses "cannot read .: " "${graph[@]}" . --source 1
check "graph needs a source" refuses "--source is missing" "${graph[@]}" g.txt
check "graph needs a file" refuses "expected one graph file" "${graph[@]}" --source 1
