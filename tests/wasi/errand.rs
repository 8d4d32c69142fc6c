// Uses what Rust's standard library takes from WASI: arguments, variables, input, files and clocks.
use std::io::{Read, Seek, SeekFrom, Write};
use std::time::{Duration, Instant, SystemTime};
use std::{collections::HashMap, env, fs, io, process, thread};

fn main() -> io::Result<()> {
    let mut input = String::new();
    io::stdin().read_to_string(&mut input)?;
    let variables: HashMap<_, _> = env::vars().collect();
    println!("{:?} {:?} {:?}", env::args().skip(1).collect::<Vec<_>>(), variables, input);

    fs::create_dir_all("/made/deep")?;
    fs::copy("/old.txt", "/made/deep/copy")?;
    fs::rename("/old.txt", "/made/moved")?;
    let mut file = fs::OpenOptions::new().write(true).open("/made/moved")?;
    file.seek(SeekFrom::Start(2))?;
    file.write_all(b"patched")?;
    file.sync_all()?;
    let mut names: Vec<_> = fs::read_dir("/made")?.map(|entry| entry.unwrap().path()).collect();
    names.sort();
    println!("{:?} {} {:?}", names, file.metadata()?.len(), fs::read("/no").unwrap_err().kind());

    let start = Instant::now();
    thread::sleep(Duration::from_millis(10));
    let now = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap();
    eprintln!("{} {}", start.elapsed().as_millis() >= 10, now.as_secs() > 1577836800);
    process::exit(7)
}
