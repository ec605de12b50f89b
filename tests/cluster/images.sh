#!/bin/sh
# images.sh CACHE OUT: builds the images of `make test-cluster` as archives in OUT, with no registry.
# The base is bootstrapped from this machine's apt sources, and kept in CACHE with the layers built on it.
set -eu
cache=${1:?usage: images.sh CACHE OUT}
out=${2:?usage: images.sh CACHE OUT}
rm -rf "$out"
mkdir -p "$cache" "$out"

# A store of our own, apart from the user's images.
export CONTAINERS_STORAGE_CONF="$cache/storage.conf"
printf '[storage]\ndriver = "overlay"\ngraphroot = "%s/images"\nrunroot = "%s/run"\n' "$cache" "$cache" \
    >"$CONTAINERS_STORAGE_CONF"

# from_files NAME SOURCE ENTRYPOINT: an image that holds a directory or a tar file.
from_files() {
    container=$(buildah from scratch)
    buildah add --quiet "$container" "$2" /
    buildah config --env PATH=/usr/sbin:/usr/bin:/sbin:/bin --entrypoint "$3" "$container"
    buildah commit --quiet --rm "$container" "$1" >/dev/null
}

if ! buildah inspect --type image localhost/base:12 >/dev/null 2>&1; then
    echo "Bootstrapping a Debian 12 base image"
    sources=/etc/apt/sources.list.d/debian.sources
    [ -f "$sources" ] || sources=/etc/apt/sources.list
    mmdebstrap --quiet --variant=apt bookworm "$cache/base.tar" "$sources"
    from_files localhost/base:12 "$cache/base.tar" '[]'
    rm "$cache/base.tar"
fi

# The name in the examples.
image=registry.example/outboxd:$VERSION
make --no-print-directory image ENGINE=buildah IMAGE="$image" BASE=localhost/base:12 \
    IMAGE_FLAGS="--isolation chroot --pull-never"
buildah inspect --type image "$image" >"$out/outboxd.json"

# Stand-ins for the sandbox image of every pod, and for the psql of the sidecar examples.
for psql in /usr/lib/postgresql/*/bin/psql; do :; done
deploy/image/rootfs.sh "$out/tools" "$psql" /usr/bin/sh /usr/bin/sleep
from_files localhost/pause:test "$out/tools" '["sh", "-c", "trap exit TERM; sleep infinity & wait"]'
from_files docker.io/library/postgres:17 "$out/tools" '[]'
rm -r "$out/tools"

deploy/image/rootfs.sh "$out/released" "$TEST_OUTBOXD_RELEASED"
from_files registry.example/outboxd:released "$out/released" '["/usr/bin/outboxd"]'
buildah push --quiet registry.example/outboxd:released \
    "docker-archive:$out/released.tar:registry.example/outboxd:released"
rm -r "$out/released"

for each in "$image" localhost/pause:test docker.io/library/postgres:17; do
    name=${each##*/}
    buildah push --quiet "$each" "docker-archive:$out/${name%:*}.tar:$each"
done
buildah rmi localhost/pause:test docker.io/library/postgres:17 registry.example/outboxd:released >/dev/null
