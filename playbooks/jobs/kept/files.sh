#!/bin/sh
# Keeps files before they are replaced, and puts them back.
#
#   files.sh keep FOLDER FILE...    A file that is kept already stays so: an earlier run may have replaced it since.
#   files.sh restore FOLDER         Also removes the files that were not there.
set -eu

# A start of the service must find the old file or the new one, and never half of it.
copy() {
  cp -a "$1" "$2.noderoll"
  mv -f "$2.noderoll" "$2"
}

action=$1
folder=$2
shift 2
mkdir -p "$folder/files" "$folder/absent"

if [ "$action" = keep ]; then
  for file; do
    mkdir -p "$(dirname "$file")"
    file=$(readlink -f "$file")
    mkdir -p "$(dirname "$folder/files$file")" "$(dirname "$folder/absent$file")"
    if [ -e "$folder/files$file" ] || [ -e "$folder/absent$file" ]; then
      continue
    elif [ -e "$file" ]; then
      copy "$file" "$folder/files$file"
    else
      : >"$folder/absent$file"
    fi
  done
else
  (cd "$folder/files" && find . -type f ! -name '*.noderoll') | while IFS= read -r file; do
    if ! cmp -s "$folder/files/$file" "${file#.}"; then
      copy "$folder/files/$file" "${file#.}"
      echo "Put back: ${file#.}"
    fi
  done
  (cd "$folder/absent" && find . -type f) | while IFS= read -r file; do
    rm -f "${file#.}"
    echo "Put back as missing: ${file#.}"
  done
fi
