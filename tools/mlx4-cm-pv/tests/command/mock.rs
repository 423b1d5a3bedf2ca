// SPDX-License-Identifier: GPL-2.0

//! A directory that looks like a host's root.

use std::fs;
use std::io::Write;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};

use protocol::Figure;
use serde_json::Value;

use crate::module_file::{self, DRIVER_BUILD, RELEASE, RUNNING_BUILD};

pub const CM_PV: &str = "sys/class/infiniband/mlx4_0/cm_pv";
pub const MODULE: &str = "sys/module/mlx4_cm_pv";
pub const ENABLED: &str = "sys/module/mlx4_cm_pv/enabled";
pub const PATCH: &str = "sys/kernel/livepatch/mlx4_cm_pv";
pub const ENTRIES: &str = "sys/kernel/debug/mlx4_cm_pv/entries";
pub const FAILURES: &str = "sys/kernel/debug/mlx4_cm_pv/failures";
pub const SETTINGS: &str = "etc/mlx4-cm-pv.toml";
pub const INSTALLED: &str = "lib/mlx4_cm_pv.ko";

pub struct Mock(PathBuf);

pub struct Ended {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Mock {
    /// A host with one card of two VFs, another vendor's card, and no module.
    pub fn bare() -> Self {
        static NEXT: AtomicU32 = AtomicU32::new(0);
        let serial = NEXT.fetch_add(1, Ordering::Relaxed);
        let name = format!("mock-{}-{serial}", std::process::id());
        let mock = Self(Path::new(env!("CARGO_TARGET_TMPDIR")).join(name));
        mock.put("sys/module/mlx4_ib/refcnt", "0");
        mock.put("sys/module/mlx4_ib/initstate", "live");
        mock.build_id("sys/module/mlx4_ib", DRIVER_BUILD);
        mock.put("proc/sys/kernel/osrelease", RELEASE);
        mock.put("proc/meminfo", "MemFree: 1 kB\nMemAvailable:    1048576 kB");
        mock.put("proc/sys/kernel/ftrace_enabled", "1");
        mock.prepare(SETTINGS);
        mock.put_bytes(INSTALLED, &module_file::ours(&[], RUNNING_BUILD));
        let modinfo = "#!/bin/sh\n[ $2 = signer ] && exec cat signer; ls \"$PWD\"/lib/$3.ko*";
        mock.script("modinfo", modinfo);
        mock.put("dev/kmsg", "6,1,0,-;mlx4_cm_pv: an old line");
        mock.card("mlx4_0", "0000:03:00", "mlx4_core");
        mock.card("mlx5_0", "0000:04:00", "mlx5_core");
        mock
    }

    /// The same with the module attached, and three entries for function 1.
    pub fn attached() -> Self {
        let mock = Self::bare();
        mock.put(&format!("{MODULE}/version"), env!("CARGO_PKG_VERSION"));
        mock.put(&format!("{MODULE}/refcnt"), "0");
        for (name, value) in [("quota", "65536"), ("min_hold", "30"), ("debug", "N")] {
            mock.put(&format!("{MODULE}/parameters/{name}"), value);
        }
        mock.build_id(MODULE, RUNNING_BUILD);
        mock.put(ENABLED, "1");
        mock.put(&format!("{MODULE}/quota_override"), "default");
        mock.put(&format!("{CM_PV}/qp_lookup"), "1");
        mock.put(&format!("{CM_PV}/lost"), "0");
        mock.put(&format!("{CM_PV}/memory_needed"), "8388608");
        mock.put_bytes(&format!("{CM_PV}/saved"), b"");
        mock.put(&format!("{CM_PV}/state"), "attached");
        mock.put(&format!("{CM_PV}/requests"), "4");
        mock.zero_statistics(CM_PV);
        for number in 0..3 {
            let function = format!("{CM_PV}/functions/{number}");
            mock.zero_statistics(&function);
            for (file, value) in [
                ("quota", "65536"),
                ("quota_override", "default"),
                ("live", "0"),
                ("vlans", "- -"),
                ("flush", ""),
                ("clear", ""),
            ] {
                mock.put(&format!("{function}/{file}"), value);
            }
        }
        for owner in [CM_PV.to_owned(), format!("{CM_PV}/functions/1")] {
            for (file, value) in [
                ("entries/established", "2"),
                ("entries/closing", "1"),
                ("entries/total", "3"),
                ("entries/peak", "9"),
                ("counters/multiplexed", "21"),
                ("counters/demuxed", "13"),
                ("counters/expired", "6"),
                ("drops/over_quota", "7"),
            ] {
                mock.put(&format!("{owner}/{file}"), value);
            }
        }
        mock.put(&format!("{CM_PV}/drops/unknown_id"), "5");
        mock
    }

    pub fn card(&self, name: &str, slot: &str, driver: &str) {
        let pf = format!("sys/devices/{slot}.0");
        self.link(&format!("sys/class/infiniband/{name}/device"), &pf);
        self.link(&format!("{pf}/subsystem"), "sys/bus/pci");
        self.link(&format!("{pf}/driver"), &format!("sys/drivers/{driver}"));
        self.link(&format!("{pf}/virtfn0"), &format!("sys/devices/{slot}.1"));
        self.link(&format!("{pf}/virtfn1"), &format!("sys/devices/{slot}.2"));
        self.port(name, 1, "4: ACTIVE");
        let ids = match driver {
            "mlx4_core" => ["0x1003", "0x1004", "0x1004"],
            _ => ["0x1017", "0x1018", "0x1018"],
        };
        for (number, id) in ids.iter().enumerate() {
            let function = format!("sys/devices/{slot}.{number}");
            self.put(&format!("{function}/vendor"), "0x15b3");
            self.put(&format!("{function}/device"), id);
            self.link(&format!("sys/bus/pci/devices/{slot}.{number}"), &function);
        }
    }

    pub fn build_id(&self, module: &str, id: u8) {
        let path = format!("{module}/notes/.note.gnu.build-id");
        self.put_bytes(&path, &module_file::note(id));
    }

    pub fn port(&self, device: &str, number: u32, state: &str) {
        self.put(
            &format!("sys/class/infiniband/{device}/ports/{number}/state"),
            state,
        );
    }

    pub fn turn_sriov_off(&self) {
        for vf in 0..2 {
            fs::remove_file(self.path(&format!("sys/devices/0000:03:00.0/virtfn{vf}"))).unwrap();
        }
    }

    /// Makes the running module release 0.2.0.
    pub fn make_livepatch(&self) {
        self.put(&format!("{MODULE}/version"), "0.2.0");
        self.build_id(MODULE, 2);
        for file in ["enabled", "quota_override"] {
            fs::remove_file(self.path(&format!("{MODULE}/{file}"))).unwrap();
        }
        self.put(&format!("{PATCH}/enabled"), "1");
        self.put(&format!("{PATCH}/transition"), "0");
        self.livepatch("mlx4_cm_pv", "mlx4_ib_demux_cm_handler");
    }

    /// Adds lines to the kernel's log.
    pub fn log(&self, messages: &[&str]) {
        let mut text = self.get("dev/kmsg");
        for message in messages {
            text += &format!("\n3,2,0,-;{message}\n SUBSYSTEM=module");
        }
        self.put("dev/kmsg", &text);
    }

    /// What the kernel logs when a livepatch asks for a function that is hooked.
    pub fn refuse_livepatch(&self, name: &str, function: &str) {
        self.log(&[
            &format!("livepatch: enabling patch '{name}'"),
            &format!(
                "livepatch: failed to register ftrace handler for function '{function}' (-16)"
            ),
            "livepatch: failed to patch object 'mlx4_ib'",
            &format!("livepatch: failed to enable patch '{name}'"),
            &format!("livepatch: '{name}': unpatching complete"),
        ]);
    }

    /// A function's own quota, or "default".
    pub fn quota(&self, function: u32) -> String {
        self.get(&format!("{CM_PV}/functions/{function}/quota_override"))
    }

    /// As by a write to sysfs.
    pub fn set_quota(&self, function: u32, quota: &str) {
        self.put_bytes(
            &format!("{CM_PV}/functions/{function}/quota"),
            quota.as_bytes(),
        );
        self.take_quotas();
    }

    /// Does what the module would with each quota that was written, which has no newline.
    fn take_quotas(&self) {
        let functions = (0..3).map(|number| format!("{CM_PV}/functions/{number}"));
        let files = functions.map(|function| (format!("{function}/quota"), function));
        for (file, owner) in files.chain([(format!("{MODULE}/parameters/quota"), MODULE.into())]) {
            let written = fs::read_to_string(self.path(&file)).ok();
            if let Some(quota) = written.filter(|text| !text.ends_with('\n')) {
                self.put(&format!("{owner}/quota_override"), &quota);
                self.put(&file, &quota.replace("default", "65536"));
            }
        }
    }

    /// Another livepatch of one of mlx4_ib's functions.
    pub fn livepatch(&self, name: &str, function: &str) {
        self.put(&format!("sys/kernel/livepatch/{name}/transition"), "0");
        self.prepare(&format!(
            "sys/kernel/livepatch/{name}/mlx4_ib/{function},1/_"
        ));
    }

    fn zero_statistics(&self, owner: &str) {
        for figure in Figure::ALL {
            self.put(
                &format!("{owner}/{}/{}", figure.folder(), figure.name()),
                "0",
            );
        }
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.0.join(relative)
    }

    fn prepare(&self, relative: &str) -> PathBuf {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    pub fn put(&self, relative: &str, value: &str) {
        fs::write(self.prepare(relative), format!("{value}\n")).unwrap();
    }

    pub fn put_bytes(&self, relative: &str, bytes: &[u8]) {
        fs::write(self.prepare(relative), bytes).unwrap();
    }

    pub fn get(&self, relative: &str) -> String {
        let text = fs::read_to_string(self.path(relative)).unwrap();
        text.trim().to_owned()
    }

    pub fn remove(&self, relative: &str) {
        fs::remove_dir_all(self.path(relative)).unwrap();
    }

    fn link(&self, relative: &str, target: &str) {
        symlink(self.path(target), self.prepare(relative)).unwrap();
    }

    /// Supplies one of kmod's programs, which notes its arguments in `calls` and runs `script`.
    pub fn program(&self, name: &str, script: &str) {
        self.script(
            name,
            &format!("#!/bin/sh\necho {name} \"$@\" >>calls\n{script}"),
        );
    }

    fn script(&self, name: &str, text: &str) {
        let source = format!("sbin/{name}.sh");
        self.put(&source, text);
        // Were it written here, another test's child could inherit it open, and exec would fail.
        let mut install = Command::new("install");
        install.args([self.path(&source), self.path(&format!("sbin/{name}"))]);
        assert!(install.status().unwrap().success());
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_mlx4-cm-pv"));
        command.current_dir(&self.0).arg("--root").arg(&self.0);
        command.args(arguments.split_whitespace());
        command
    }

    pub fn run(&self, arguments: &str) -> Ended {
        let ended = feed(&mut self.command(arguments), "");
        self.take_quotas();
        ended
    }
}

impl Drop for Mock {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}

pub fn feed(command: &mut Command, input: &str) -> Ended {
    command.stdin(Stdio::piped());
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    let spawned = command.spawn();
    let mut child = spawned.unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    let mut stdin = child.stdin.take().unwrap();
    stdin.write_all(input.as_bytes()).unwrap();
    drop(stdin);
    let output = child.wait_with_output().unwrap();
    Ended {
        code: output.status.code().unwrap(),
        stdout: String::from_utf8(output.stdout).unwrap(),
        stderr: String::from_utf8(output.stderr).unwrap(),
    }
}

impl Ended {
    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!(self.code, 0, "{}{}", self.stdout, self.stderr);
        self.stdout
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.success()).unwrap()
    }

    /// Asserts a failure with one line that has `words` in it.
    #[track_caller]
    pub fn refusal(&self, words: &str) {
        assert_eq!(self.code, 1, "{}", self.stderr);
        assert_eq!(self.stderr.lines().count(), 1, "{}", self.stderr);
        contains(&self.stderr, words);
    }
}

#[track_caller]
pub fn contains(text: &str, words: &str) {
    assert!(text.contains(words), "{words:?} is not in:\n{text}");
}
