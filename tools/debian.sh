# shellcheck shell=bash
# Fetches Debian packages into a folder. Nothing is installed and apt's own state is untouched.

say() { echo "weir: $*" >&2; }
die() { say "$@"; exit 1; }

is_debian() { grep -qx ID=debian /etc/os-release && hash apt-get dpkg-query; } 2>/dev/null

codename() { sed -n 's/^VERSION_CODENAME=//p' /etc/os-release; }

# mirror_of SUITE: where this machine's apt gets it, if it does.
mirror_of() {
    # shellcheck disable=SC2016 # apt expands the field
    apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' "Codename: $1" | sed -n 1p
}

debian_mirror() { mirror_of "$(codename)"; }

# The suites with the Suricata that this release of Debian offers first. Debian 12's own is too old.
suricata_suites() {
    [ "$(codename)" != bookworm ] || { echo bookworm-backports; return; }
    echo trixie
    [ -z "$(mirror_of trixie-security)" ] || echo trixie-security
}

# Prints a suricata's version, such as 8.0.8.
suricata_version() { "$1" -V | sed -n 's/.*version \([0-9][^ ]*\).*/\1/p'; }

# apt_use DIR SUITE...: makes private_apt work on these suites, with its state in DIR.
# With WITH_SOURCES=yes it knows their source packages too.
apt_use() {
    local dir=$1 mirror from suite keyring=/usr/share/keyrings/debian-archive-keyring.gpg
    shift
    mirror=$(debian_mirror)
    [ -n "$mirror" ] || die "apt knows no Debian mirror: run 'apt-get update' on Debian 12 or 13"
    mkdir -p "$dir"/{lists/partial,archives/partial,none}
    : >"$dir/status"
    for suite; do
        from=$mirror
        [[ $suite != *-security ]] || from=$(mirror_of "$suite")
        echo "deb [target=Packages signed-by=$keyring] $from $suite main"
        [ -z "${WITH_SOURCES:-}" ] || echo "deb-src [signed-by=$keyring] $from $suite main"
    done >"$dir/sources.list"
    APT_OPTIONS=(-o "Dir::State=$dir" -o "Dir::State::status=$dir/status" -o "Dir::Cache=$dir"
        -o "Dir::Etc::sourcelist=$dir/sources.list" -o "Dir::Etc::sourceparts=$dir/none"
        -o "Dir::Etc::preferencesparts=$dir/none" -o "APT::Sandbox::User=$(id -un)"
        -o Acquire::GzipIndexes=false -o Acquire::Retries=3)
    private_apt update
}

private_apt() { apt-get "${APT_OPTIONS[@]}" -qq -y "$@" >/dev/null; }
private_apt_cache() { LC_ALL=C apt-cache "${APT_OPTIONS[@]}" "$@"; }

# Prints the folder with the headers of that version of Debian's Suricata, fetching them if need be.
debian_headers() {
    local dir
    dir=.cache/headers-$(tr -c 'a-z0-9.\n' - <<<"${1#*:}")
    [ -d "$dir" ] || "$(dirname "$0")/fetch-headers" "$1" "$dir" || return
    echo "$dir"
}

# Sets SCRATCH to a folder that goes away with the script.
use_scratch() {
    SCRATCH=$(mktemp -d)
    trap 'rm -rf "$SCRATCH"' EXIT
}
