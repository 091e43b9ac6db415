//! A recipe's `from:` image, pulled from a real registry.

use crate::support::registry::Registry;
use crate::support::server::serve;
use crate::support::{Folder, reference};

/// Publishes `base:multi` for arm64 and amd64, and `base:arm`. Like Debian, it has /bin as a link.
fn publish_bases(folder: &Folder, host: &str) {
    folder.write("main.c", "#include <stdio.h>\n#include <stdlib.h>\nint main(void) { puts(getenv(\"FROM_BASE\")); }");
    folder.ok(&format!(
        "mkdir -p root/usr/bin root/lib64 root/usr/lib/x86_64-linux-gnu; mkdir -m 1777 root/tmp; ln -s usr/bin root/bin
         cp -L /lib64/ld-linux-x86-64.so.2 root/lib64; cp -L /lib/x86_64-linux-gnu/libc.so.6 root/usr/lib/x86_64-linux-gnu
         cc main.c -o base_images/app/hello; tar -cf root.tar -C root .
         crane append --oci-empty-base -f root.tar -t {host}/base:plain
         for arch in arm64 amd64; do
           crane mutate {host}/base:plain --set-platform linux/$arch --env FROM_BASE=$arch --entrypoint hello -t {host}/base:${{arch:0:3}}
         done
         crane index append -m {host}/base:arm -m {host}/base:amd -t {host}/base:multi"
    ));
}

fn extend(folder: &Folder, base: &str) {
    folder.write(
        "base_images/app/image.yml",
        format!("from: {base}\nfiles: {{/bin/hello: hello, /tmp/note: image.yml}}"),
    );
}

#[test]
fn the_amd64_variant_is_extended_and_locked() {
    let (folder, registry) = (Folder::with_payload(10), Registry::open());
    let host = registry.host.clone();
    publish_bases(&folder, &host);
    for (tag, message) in [("arm", "it is linux/arm64"), ("absent", "the registry has no absent")] {
        extend(&folder, &format!("{host}/base:{tag}"));
        folder.run("topo build t.yml").exits(2).says("image.yml:1: from").says(message);
    }

    extend(&folder, &format!("{host}/base:multi"));
    let built = folder.json("topo build t.yml");
    assert_eq!(folder.ok(&format!("docker run --rm --network none {}", reference(&built, "app"))), "amd64\n");
    folder.write("topo.yml", "media_types: docker");
    registry.assert_holds(&folder.json(&format!("topo push --registry {host}")));
    let app = format!("{host}/{}", reference(&built, "app"));
    assert!(!folder.ok(&format!("crane validate --remote {app}; crane manifest {app}")).contains("vnd.oci"));
    let listing = folder.ok(&format!("crane export {app} - | tar -tv"));
    assert!(listing.contains("bin -> usr/bin") && listing.contains("drwxrwxrwt"), "{listing}");

    folder.ok(&format!("rm topo.yml; crane tag {host}/base:arm multi"));
    assert_eq!(folder.json("TOPO_CACHE_DIR=$PWD/empty topo build t.yml --no-load"), built);
    drop(registry);
    assert_eq!(folder.json("topo build t.yml --no-load"), built);
}

#[test]
fn altered_content_is_refused() {
    let (folder, registry) = (Folder::with_payload(10), Registry::open());
    publish_bases(&folder, &registry.host);
    for part in ["/blobs/", "/manifests/sha256"] {
        let real = registry.host.clone();
        let proxy = serve(move |request| {
            let mut reply = request.forward(&real);
            if request.target.contains(part) {
                reply.body[0] = b' ';
            }
            reply
        });
        extend(&folder, &format!("{proxy}/base:multi"));
        folder.run("topo build t.yml --no-load").exits(4).says("the registry sent is not sha256:");
    }
}
