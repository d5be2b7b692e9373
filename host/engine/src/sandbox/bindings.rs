//! The host's side of `wit/`, generated.

wasmtime::component::bindgen!({
    path: "../../wit",
    world: "stage",
    imports: { default: trappable },
});
