//! Signs and verifies answers to gates. It calls `ssh-keygen`, so that SSH agents and hardware keys work as
//! they do for git.

use std::path::Path;
use std::time::Duration;

use crate::base::{Error, IoContext, Result, files};
use crate::process::Child;

/// Keeps a signature that was made for another purpose, such as a commit, from opening a gate.
const NAMESPACE: &str = "stagekeep-gate";
const BEGIN: &str = "-----BEGIN SSH SIGNATURE-----";
const END: &str = "-----END SSH SIGNATURE-----";

/// Signs `token`. The signature has no whitespace, so that it can be passed as one argument.
pub fn sign(token: &str, key: &Path) -> Result<String> {
    let keygen = Child::new("ssh-keygen").args(["-q", "-Y", "sign", "-n", NAMESPACE, "-f"]).args([key]);
    let output = keygen.in_foreground().stdin(token).output()?;
    if output.ending.code() != Some(0) {
        return Err(Error::input(format!("cannot sign with `{}`", key.display()))
            .quote("ssh-keygen | ", &output.stderr));
    }
    Ok(one_word(&String::from_utf8_lossy(&output.stdout)))
}

/// Names the operator who signed `token`, by their key's comment or else by the key. `None` if no operator did.
pub(crate) fn signer(token: &str, signature: &str, operators: &[String]) -> Result<Option<String>> {
    let folder = tempfile::tempdir().or_cannot("make", "a temporary folder")?;
    let [allowed, armoured] = ["allowed", "signature"].map(|name| folder.path().join(name));
    files::write_cache(&armoured, format!("{BEGIN}\n{}\n{END}\n", one_word(signature)).as_bytes())?;
    for key in operators {
        files::write_cache(&allowed, format!("operator {key}\n").as_bytes())?;
        let keygen = Child::new("ssh-keygen").args(["-Y", "verify", "-I", "operator", "-n", NAMESPACE, "-f"]);
        let keygen = keygen
            .args([&allowed])
            .args(["-s"])
            .args([&armoured])
            .stdin(token)
            .timeout(Duration::from_secs(30));
        if keygen.output()?.ending.code() == Some(0) {
            return Ok(Some(key.splitn(3, ' ').nth(2).unwrap_or(key).into()));
        }
    }
    Ok(None)
}

fn one_word(signature: &str) -> String {
    signature.replace(BEGIN, "").replace(END, "").split_whitespace().collect()
}
