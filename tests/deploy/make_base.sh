#!/bin/sh
# Makes a stand-in for python:3.11-slim-bookworm in the folder $1, for machines that cannot pull it.
set -eu
rm -rf "$1.partial"
mkdir -p "$1.partial"
# A mount namespace of its own leaves nothing mounted if debootstrap is interrupted.
unshare --mount debootstrap --variant=minbase --include=python3,python3-venv,ca-certificates \
    bookworm "$1.partial" >/dev/null
rm -rf "$1.partial"/var/cache/apt/archives/*.deb "$1.partial"/var/lib/apt/lists/* \
    "$1.partial"/usr/share/doc "$1.partial"/usr/share/locale "$1.partial"/usr/share/man
# pip in the build must trust what this machine trusts, such as a proxy's certificate.
cp /etc/ssl/certs/ca-certificates.crt "$1.partial/etc/ssl/certs/"
printf '[global]\ncert = /etc/ssl/certs/ca-certificates.crt\n' >"$1.partial/etc/pip.conf"
mv "$1.partial" "$1"
