//! Write a stagekeep stage in Rust. `stagekeep stage new NAME` makes a whole one to start from.

pub mod agent;
mod brief;
pub mod commands;
pub mod forge;
pub mod http;
mod input;
mod judgement;
pub mod operator;
mod outcome;
pub mod repo;
pub mod report;
pub mod specs;
pub mod text;

pub use bindings::stagekeep::stage::types::{Error as HostError, Mode, Status};
pub use brief::Brief;
pub use input::Input;
pub use judgement::Judgement;
pub use outcome::Outcome;
pub use report::Finding;
pub use serde_json::{self, json};

/// Any error ends the stage with that error's message, so `?` works on everything.
pub type Result<T, E = Box<dyn std::error::Error>> = std::result::Result<T, E>;

/// The host's own words, without the variant's name around them.
fn plain(error: HostError) -> Box<dyn std::error::Error> {
    let (HostError::Denied(text)
    | HostError::NotFound(text)
    | HostError::Invalid(text)
    | HostError::Failed(text)) = error;
    text.into()
}

#[doc(hidden)]
pub fn failure(error: Box<dyn std::error::Error>) -> bindings::Failure {
    let error = error.downcast::<HostError>().map_or_else(|other| other, |own| plain(*own));
    bindings::Failure { message: error.to_string() }
}

#[doc(hidden)]
#[allow(unsafe_code)]
pub mod bindings {
    wit_bindgen::generate!({
        path: "../../wit",
        world: "stage",
        pub_export_macro: true,
        default_bindings_module: "stagekeep_sdk::bindings",
    });
}

/// Makes `fn(Input) -> Result<Outcome>` the stage's entry point, and embeds `stage.toml` as its
/// manifest.
#[macro_export]
macro_rules! stage {
    ($run:path) => {
        // Natively, as under `cargo test`, there is no host to export to.
        #[cfg(not(target_family = "wasm"))]
        const _: fn($crate::Input) -> $crate::Result<$crate::Outcome> = $run;

        #[cfg(target_family = "wasm")]
        #[allow(unsafe_code)]
        const _: () = {
            const MANIFEST: &[u8] = include_bytes!(concat!(env!("CARGO_MANIFEST_DIR"), "/stage.toml"));

            #[used]
            #[unsafe(link_section = "stagekeep:manifest")]
            static SECTION: [u8; MANIFEST.len()] = *MANIFEST.first_chunk().unwrap();

            struct Stage;

            impl $crate::bindings::Guest for Stage {
                fn run(
                    input: $crate::bindings::Input,
                ) -> ::std::result::Result<$crate::bindings::Outcome, $crate::bindings::Failure> {
                    $run(input.into()).map(Into::into).map_err($crate::failure)
                }
            }

    $crate::bindings::export!(Stage with_types_in $crate::bindings);
        };
    };
}
