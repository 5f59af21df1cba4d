#!/bin/sh
# A nightly job: backup.sh SITE DAY. Its settings are a shell file, as in /etc/default.
site=$1 day=$2 keep=1000 mode=usual
# shellcheck source=/dev/null
. "$site/etc/backup.conf"
target=$site/backups/$day
if [ ! -d "$site/www" ]; then
    echo "nothing to back up" >>"$site/log/backup/errors"
    exit 1
fi
[ ! -e "$target/www.tar.gz" ] || exit 0
mkdir -p "$target"
work=$(mktemp -d "$site/scratch/tmp.XXXXXXXXXX")
tar -C "$site" -cf "$work/www.tar" www
gzip -1 <"$work/www.tar" >"$target/www.tar.gz"
if [ "$mode" = monthly ]; then
    sha256sum "$target/www.tar.gz" >"$target/SHA256SUMS"
fi
rm -r "$work"
find "$site/backups" -mindepth 1 -maxdepth 1 | sort -r | tail -n "+$keep" | while read -r old; do
    rm -r "$old"
done
echo "$(date) $day done" >>"$site/log/backup/runs"
