//! What real programs print as they crash is routed by the patterns alone.

use crate::support::*;

#[test]
fn real_tracebacks_and_profiles_need_no_model() {
    let world = World::new();
    world
        .write("crash.py", "def total(prices):\n    return sum(prices) / len(prices)\ntotal([])\n")
        .write(
            "crash.rs",
            "fn main() { let prices: Vec<u8> = std::env::args().skip(9).map(|_| 0).collect(); prices[0]; }",
        )
        .write("crash.js", "const total = (cart) => cart.prices.length;\ntotal({});\n")
        .write("crash.mjs", "await Promise.reject(new Error('no'));\n")
        .write(
            "Crash.java",
            "class Crash { public static void main(String[] args) { System.out.println(args[3]); } }",
        )
        .write("crash.go", "package main\nfunc main() { var prices map[string]int; prices[\"tea\"] = 1 }\n");
    for (line, route) in [
        ("python3 crash.py", "bug"),
        ("rustc -Awarnings crash.rs && ./crash", "bug"),
        ("RUST_BACKTRACE=1 ./crash", "bug"),
        ("node crash.js", "bug"),
        ("FORCE_COLOR=1 node crash.mjs", "bug"),
        ("node -e 'require(\"nothing\")'", "bug"),
        ("java Crash.java", "bug"),
        ("go run crash.go", "bug"),
        ("python3 -m cProfile -m timeit -n1 pass", "profile"),
        ("node --cpu-prof --cpu-prof-name=p -e 1 && cat p", "profile"),
        ("git show", "diff"),
        ("git format-patch -1 --root --stdout", "diff"),
        ("diff -u crash.js crash.mjs", "diff"),
    ] {
        let printed = world.command("sh").args(["-c", &format!("({line}) 2>&1")]).output().unwrap().stdout;
        let printed = String::from_utf8(printed).unwrap();
        assert_eq!(
            world.sk_with_stdin(&["flow", "--explain", "--json"], &printed).passes().json()["route"],
            route,
            "{line}: {printed}"
        );
    }
}
