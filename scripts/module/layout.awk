# SPDX-License-Identifier: GPL-2.0
# For 'describe': reads a module's functions, pahole's listing of its types, and
# a layout file. Writes the header, and prints what is wanted but not there.

function emit(line) {
	print line >header
}

function lack(what) {
	lacking = lacking (lacking ? ", " : "") what
}

# Notes a name that a layout lists, and returns it without its question mark.
function want(word, is_present, what,    is_optional, short) {
	is_optional = sub(/\?$/, "", word)
	short = word
	sub("^" module "_", "", short)
	if (is_present && is_optional)
		emit("#define " toupper(module "_HAS_" short) " 1")
	if (!is_present && !is_optional)
		lack(what)
	return word
}

function plain(word) {
	sub(/\?$/, "", word)
	return word
}

function assert(condition, what) {
	emit("static_assert(" condition ",\n\t\"" module " was built with another " what \
	     " than these headers have\");")
}

# Only the wanted fields, each at its own offset.
function emit_struct(name,    wanted, i, field, end) {
	for (i = 3; i <= NF; i++) {
		field = plain($i)
		if ((name, field) in is_bit_field)
			lack("a whole field " field " in struct " name)
		else
			wanted[want($i, (name, field) in offset, "the field " field " of struct " name)]
	}
	emit("struct " name " {")
	for (i = 1; i <= count[name]; i++) {
		field = fields[name, i]
		if (!(field in wanted))
			continue
		if (offset[name, field] > end)
			emit("\tchar before_" field "[" offset[name, field] - end "];")
		emit("\t" declaration[name, field])
		end = offset[name, field] + bytes[name, field]
	}
	if (size[name] > end)
		emit("\tchar unused_end[" size[name] - end "];")
	emit("};")
	for (field in wanted)
		if ((name, field) in offset)
			assert("offsetof(struct " name ", " field ") == " offset[name, field] " && " \
			       "sizeof_field(struct " name ", " field ") == " bytes[name, field],
			       "type of " name "." field)
}

BEGIN {
	emit("/* Generated from the type information of " module ". */")
	emit("#define " toupper(module) "_BUILD_ID_TEXT \"" id "\"")
	gsub(/../, "0x&, ", id)
	emit("#define " toupper(module) "_BUILD_ID " id)
}

part == "functions" {
	functions[$1]
}

part == "types" && /^struct / {
	type = $2
}

part == "types" && /^enum /, /^}/ {
	if ($1 == "enum")
		type = $2
	enumeration[type] = enumeration[type] $0 "\n"
	next
}

part == "types" && /^\t\/\* size: / {
	size[type] = $3 + 0
}

# A member reads "TYPE NAME[N];  /* OFFSET SIZE */", and a bit-field "TYPE NAME:BITS;".
part == "types" && /^\t[^\t}]*; *\/\*/ {
	text = substr($0, 2, index($0, ";") - 1)
	gsub(/ *__attribute__\(\(.*\)\)/, "", text)
	gsub(/  +/, " ", text)
	member = text
	sub(/[:;[].*/, "", member)
	sub(/.*[ *]/, "", member)
	if (text ~ /:/) {
		is_bit_field[type, member]
	} else {
		fields[type, ++count[type]] = member
		declaration[type, member] = text
		offset[type, member] = $(NF - 2)
		bytes[type, member] = $(NF - 1)
	}
}

part == "layout" && $1 == "enum" {
	if ($2 in enumeration)
		emit(enumeration[$2])
	else
		lack("enum " $2)
}

part == "layout" && $1 == "function" {
	want($2, plain($2) in functions, "the function " $2)
}

part == "layout" && ($1 == "struct" || $1 == "public") {
	if (!($2 in size))
		lack("struct " $2)
	else if ($1 == "struct")
		emit_struct($2)
	else
		assert("sizeof(struct " $2 ") == " size[$2], "struct " $2)
}

END {
	if (lacking)
		print lacking
}
