//! The host's side of `wit/`, generated.

#![allow(missing_docs, reason = "generated items have only the comments that the WIT has")]

wasmtime::component::bindgen!({
    path: "../../wit",
    world: "stage",
    imports: { default: trappable },
});
