//! Each argument is one operation: words split at `|`. An error is printed and swallowed, as a
//! hostile stage would.

use std::error::Error;
use std::fs::{self, File, OpenOptions};
use std::hint::black_box;
use std::io::{Read, Seek, SeekFrom, Write};
use std::time::Duration;

pub type Done = Result<String, Box<dyn Error>>;

pub fn run(args: &[String], mut extra: impl FnMut(&[&str]) -> Option<Done>) {
    for arg in args {
        let words: Vec<String> = arg.split('|').map(expand).collect();
        let words: Vec<&str> = words.iter().map(String::as_str).collect();
        match extra(&words).unwrap_or_else(|| wasi(&words)) {
            Ok(shown) => println!("{} ok {shown}", words[0]),
            Err(error) => println!("{} failed {error}", words[0]),
        }
    }
}

/// What no command line could carry.
fn expand(word: &str) -> String {
    let Some((before, name)) = word.rsplit_once('@') else { return word.into() };
    before.to_owned()
        + &match name {
            "huge" => "x".repeat(24 << 20),
            "nested" => "[{(".repeat(100_000),
            "lines" => "## a\n".repeat(100_000),
            "controls" => "\0\r\n\u{1b}[2J\u{202e}".into(),
            _ => return word.into(),
        }
}

fn wasi(words: &[&str]) -> Done {
    match *words {
        ["read", path] => return Ok(fs::read_to_string(path)?),
        ["stat", path] => return Ok(fs::metadata(path)?.len().to_string()),
        ["ls", path] => return Ok(walk(path)?.join(" ")),
        ["write", path, text] => fs::write(path, text)?,
        ["open", path, flags] => {
            let has = |flag| flags.split(',').any(|given| given == flag);
            let mut options = OpenOptions::new();
            options.write(true).append(has("append")).truncate(has("truncate")).create(has("create"));
            options.create_new(has("exclusive")).open(path)?.write_all(b"+")?;
        }
        ["raw-open", path, bits] => return raw_open(path, bits.parse()?),
        ["write-at", path, offset] => {
            let mut file = File::create(path)?;
            file.seek(SeekFrom::Start(offset.parse()?))?;
            file.write_all(b"x")?;
        }
        ["resize", path, size] => File::create(path)?.set_len(size.parse()?)?,
        ["rename", from, to] => fs::rename(from, to)?,
        ["copy", from, to] => drop(fs::copy(from, to)?),
        ["rm", path] => fs::remove_file(path)?,
        ["rm-r", path] => fs::remove_dir_all(path)?,
        ["mkdir", path] => fs::create_dir_all(path)?,
        ["link", from, to] => fs::hard_link(from, to)?,
        ["symlink", target, path] => root().symlink_at(target, path)?,
        ["extremes", path] => extremes(path)?,
        ["many-files", n] => {
            (0..n.parse()?).try_for_each(|index: u32| fs::write(format!("out-{index:05}"), "x"))?
        }
        ["rewrite-forever", path] => loop {
            fs::write(path, [b'x'; 1000])?;
        },
        ["leak", path] => loop {
            std::mem::forget(root().open_at(Path::empty(), path, Open::empty(), Flags::READ)?);
        },
        ["spin"] => loop {
            black_box(());
        },
        ["sleep", milliseconds] => std::thread::sleep(Duration::from_millis(milliseconds.parse()?)),
        ["wait-for-go", path] => {
            while fs::read(path)? != b"go" {
                std::thread::sleep(Duration::from_millis(1));
            }
        }
        ["sleep-until-the-end"] => wasip2::clocks::monotonic_clock::subscribe_instant(u64::MAX).block(),
        ["recurse"] => drop(recurse(0)),
        ["allocate", mebibytes] => drop(black_box(vec![1_u8; mebibytes.parse::<usize>()? << 20])),
        ["print", text] => println!("{text}"),
        ["flood", lines] => (0..lines.parse()?).for_each(|_: u64| println!("{:100}", "flood")),
        ["surroundings"] => {
            let mut stdin = String::new();
            std::io::stdin().read_to_string(&mut stdin)?;
            return Ok(format!("env={:?} stdin={stdin:?}", std::env::vars().collect::<Vec<_>>()));
        }
        ["connect", address] => drop(std::net::TcpStream::connect(address)?),
        ["listen", address] => drop(std::net::UdpSocket::bind(address)?),
        ["panic", text] => panic!("{text}"),
        ["exit", code] => std::process::exit(code.parse()?),
        _ => return Ok(format!("unknown {words:?}")),
    }
    Ok(String::new())
}

use wasip2::filesystem::types::{
    Descriptor, DescriptorFlags as Flags, NewTimestamp, OpenFlags as Open, PathFlags as Path,
};

fn root() -> Descriptor {
    wasip2::filesystem::preopens::get_directories().remove(0).0
}

/// Asks only for reading, with open flags that the standard library would never pair with that.
fn raw_open(path: &str, bits: u8) -> Done {
    let file = root().open_at(Path::SYMLINK_FOLLOW, path, Open::from_bits_retain(bits), Flags::READ)?;
    Ok(format!("{:?} {:?}", file.write(b"+", 0), file.set_size(0)))
}

fn extremes(path: &str) -> Result<(), Box<dyn Error>> {
    let file = root().open_at(Path::empty(), path, Open::empty(), Flags::READ)?;
    let far = wasip2::clocks::wall_clock::Datetime { seconds: u64::MAX, nanoseconds: u32::MAX };
    file.set_times(NewTimestamp::Timestamp(far), NewTimestamp::Now)?;
    for offset in [0, i64::MAX as u64, u64::MAX] {
        file.read(u64::MAX, offset)?;
        let _ = file.read_via_stream(offset)?.blocking_read(u64::MAX);
    }
    for odd in [String::new(), "\0".into(), "x".repeat(1 << 20), "a/".repeat(2000)] {
        assert!(root().stat_at(Path::empty(), &odd).is_err());
    }
    Ok(file.stat().map(drop)?)
}

fn walk(folder: &str) -> std::io::Result<Vec<String>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let path = entry.path().to_string_lossy().into_owned();
        if entry.file_type()?.is_dir() {
            found.extend(walk(&path)?);
        }
        found.push(path.trim_start_matches("./").to_owned());
    }
    found.sort();
    Ok(found)
}

fn recurse(depth: u32) -> u32 {
    // Through a pointer, so that it can't become a loop.
    static AGAIN: fn(u32) -> u32 = recurse;
    // SAFETY: it is a valid static.
    #[expect(unsafe_code)]
    let again = unsafe { std::ptr::read_volatile(&AGAIN) };
    again(depth + 1) ^ depth
}
