//! An ordinary WASI command, which knows nothing of stagekeep.

mod script;

fn main() {
    script::run(&std::env::args().skip(1).collect::<Vec<_>>(), |_| None);
}
