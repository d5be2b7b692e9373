//! The system's certificates, where a distribution keeps them outside /etc.

use crate::support::*;

#[test]
fn a_command_sees_the_certificates_of_opensuse_and_nothing_beside_them() {
    let world = World::new();
    world.config("[commands]\ntest = 'grep -q DECOY /var/lib/ca-certificates/ca-bundle.pem && ! test -e /var/lib/other'");
    // The mount is seen only by this shell and its children.
    let script = r#"mount -t tmpfs tmpfs /var/lib && mkdir /var/lib/ca-certificates /var/lib/other &&
        echo DECOY > /var/lib/ca-certificates/ca-bundle.pem && "$0" check --only test"#;
    let args = ["--mount", "sh", "-c", script, env!("CARGO_BIN_EXE_stagekeep")];
    Ran::new(Vec::new(), world.command("unshare").args(args).output().unwrap())
        .passes()
        .ends("CHECK_VERDICT=PASS");
}
