//! One life of the resources, with a site and an operator of its own, and at most one fault in each
//! phase.

use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, mpsc};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use super::disturbance::Disturbance;
use super::scenario::{Dialect, Resource};
use super::site::{Facts, Site, compare};
use crate::http_proxy::HttpProxy;
use crate::operator::Operator;
use crate::proxy::{Hook, Moment, is_write};
use crate::sandbox::Sandbox;

/// An operator that has sent nothing for so long has probably done what it can. A wrong guess costs
/// only time, or ends a fault early.
const LULL: Duration = Duration::from_millis(60);
/// Between stale events, so that the operator can act on each.
const PACE: Duration = Duration::from_millis(10);
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Phase {
    Install,
    Edit,
    Rename,
    Delete,
}

pub const PHASES: [Phase; 4] = [Phase::Install, Phase::Edit, Phase::Rename, Phase::Delete];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mishap {
    KillBefore,
    KillAfter,
    LostReply,
    /// Watches stop, and deliver their events only when the operator has gone on without them.
    StaleEvents,
    /// Watches stop likewise, and expire.
    MissedEvents,
    /// The write is held back while all else goes on. Then the disturbance begins, and the write is
    /// let through.
    Disturbed(Disturbance),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Channel {
    Engine,
    Api,
    /// Not the operator's write. Only its own watch can fail to tell of it.
    User,
}

/// What tells a write from the others of its phase, in any run. Its position would not, since the
/// operator has several writes under way at once.
#[derive(Clone, Debug, PartialEq)]
pub struct Write {
    pub channel: Channel,
    pub text: String,
    /// How many came before it with the same text.
    pub repeat: usize,
}

/// How a phase ended.
pub struct Ending {
    pub engine: Facts,
    pub api: Facts,
    pub writes: Vec<Write>,
    /// The statements that the engine refused.
    pub refused: Vec<String>,
    /// Whether its fault took place. A status that is only passing is not written in every run.
    pub struck: bool,
}

/// What the hooks of the proxies share with the run.
struct Scene {
    operator: Option<Arc<Operator>>,
    log: String,
    writes: Vec<Write>,
    /// Until it has taken place.
    fault: Option<(Write, Mishap)>,
    /// A write that is held back goes on when this is dropped.
    held_write: Option<mpsc::Sender<()>>,
    last_request: Instant,
}

/// What a proxy does with a write.
enum Fate {
    Pass,
    BreakConnection,
    /// It passes once the other end of this channel is dropped.
    Hold(mpsc::Receiver<()>),
}

pub struct Run {
    site: Site,
    api: Arc<HttpProxy>,
    kubeconfig: PathBuf,
    scene: Arc<Mutex<Scene>>,
}

impl Scene {
    /// Words with the engine's ids or the site's number are left out.
    fn identify(&self, channel: Channel, request: &str) -> Write {
        let has_ids = channel == Channel::Api || removes(request);
        let is_kept = |word: &&str| !(has_ids && word.contains(char::is_numeric));
        let text = request
            .split_inclusive([' ', '/'])
            .filter(is_kept)
            .collect();
        Write {
            channel,
            repeat: self
                .writes
                .iter()
                .filter(|write| write.text == text)
                .count(),
            text,
        }
    }

    /// Records a write, and causes the fault if this is its write and its moment.
    fn meet(&mut self, write: Write, moment: Moment, api: &HttpProxy) -> Fate {
        let is_due = |(at, mishap): &mut (Write, Mishap)| *at == write && mishap.moment() == moment;
        let fault = self.fault.take_if(is_due);
        if moment == Moment::After {
            self.writes.push(write);
        }
        let Some((_, mishap)) = fault else {
            return Fate::Pass;
        };
        match mishap {
            Mishap::KillBefore | Mishap::KillAfter => {
                self.kill();
                Fate::BreakConnection
            }
            Mishap::LostReply => Fate::BreakConnection,
            Mishap::StaleEvents | Mishap::MissedEvents => {
                api.hold_events("");
                Fate::Pass
            }
            Mishap::Disturbed(_) => {
                let (sender, receiver) = mpsc::channel();
                self.held_write = Some(sender);
                Fate::Hold(receiver)
            }
        }
    }

    fn kill(&mut self) {
        if let Some(operator) = self.operator.take() {
            self.log += &operator.log();
            self.log += "--- killed\n";
        }
        self.held_write = None;
    }
}

impl Mishap {
    fn moment(self) -> Moment {
        match self {
            Self::KillAfter | Self::LostReply => Moment::After,
            _ => Moment::Before,
        }
    }
}

/// Shows the scene each request that passes one of the proxies.
fn hook(channel: Channel, scene: &Arc<Mutex<Scene>>, api: &Arc<HttpProxy>) -> Hook {
    let (scene, api) = (scene.clone(), Arc::downgrade(api));
    Arc::new(move |request, moment| {
        let Some(api) = api.upgrade() else {
            return false;
        };
        let mut scene = scene.lock().unwrap();
        scene.last_request = Instant::now();
        if !is_write(request) {
            return true;
        }
        let write = scene.identify(channel, request);
        let fate = scene.meet(write, moment, &api);
        drop(scene);
        match fate {
            Fate::Pass => true,
            Fate::BreakConnection => false,
            Fate::Hold(released) => {
                // The proxy before Kylin calls this on a thread of the runtime, whose other tasks
                // must go on.
                let _ = tokio::task::block_in_place(|| released.recv());
                true
            }
        }
    })
}

/// Whether a request takes something out of an engine.
pub fn removes(request: &str) -> bool {
    request
        .split([' ', '/'])
        .any(|word| ["DROP", "REVOKE", "DELETE", "deletion"].contains(&word))
}

impl Run {
    pub fn start(dialect: Dialect) -> Result<Self> {
        let (api, kubeconfig) =
            HttpProxy::before_api_server(&Sandbox::shared().operator_kubeconfig)?;
        let scene = Arc::new(Mutex::new(Scene {
            operator: None,
            log: String::new(),
            writes: Vec::new(),
            fault: None,
            held_write: None,
            last_request: Instant::now(),
        }));
        let api = Arc::new(api);
        api.set_hook(hook(Channel::Api, &scene, &api));
        let run = Self {
            site: Site::start(dialect, hook(Channel::Engine, &scene, &api))?,
            api,
            kubeconfig,
            scene,
        };
        run.keep_operator()?;
        Ok(run)
    }

    pub fn engine_facts(&self) -> Facts {
        self.site.engine_facts()
    }

    pub fn log(&self) -> String {
        let mut scene = self.scene.lock().unwrap();
        scene.kill();
        scene.log.clone()
    }

    /// Goes through a phase, until it is in the `expected` state or, with none, has settled.
    pub fn play(
        &self,
        phase: Phase,
        fault: Option<(Write, Mishap)>,
        expected: Option<&Ending>,
    ) -> Result<Ending> {
        let mishap = fault.as_ref().map(|(_, mishap)| *mishap);
        // The operator learns of the whole change at once, so that it makes much the same writes in
        // each run.
        self.api.hold_events("");
        {
            let mut scene = self.scene.lock().unwrap();
            (scene.writes, scene.fault) = (Vec::new(), fault);
        }
        let late = self.change(phase, if expected.is_some() { "10s" } else { "1s" })?;
        self.wait_for_lull()?;
        match late {
            Some(uid) => self.api.hold_events(&uid),
            None => self.api.release_events(Duration::ZERO),
        }
        let (began, mut struck) = (Instant::now(), false);
        loop {
            self.wait_for_lull()?;
            if !struck && self.scene.lock().unwrap().fault.is_none() {
                struck = true;
                if let Some(mishap) = mishap {
                    self.see_through(mishap)?;
                }
            }
            let (looked, written) = (Instant::now(), self.scene.lock().unwrap().writes.len());
            match self.look(expected) {
                Ok((engine, api)) => {
                    let mut scene = self.scene.lock().unwrap();
                    // A fault that struck during the look has yet to be seen through.
                    if struck || scene.fault.take().is_some() {
                        let writes = scene.writes.clone();
                        drop(scene);
                        self.site.end(Disturbance::SlowLink)?;
                        self.site.end(Disturbance::SlowBackends)?;
                        return Ok(Ending {
                            engine,
                            api,
                            writes,
                            refused: self.site.take_refused_writes(),
                            struck,
                        });
                    }
                }
                Err(error) if began.elapsed() > PATIENCE => return Err(error),
                Err(_) => {
                    // A look costs more than a write, and seldom finds anything new without one.
                    let is_idle = |scene: &Scene| {
                        scene.writes.len() == written
                            && scene.operator.is_some()
                            && scene.held_write.is_none()
                    };
                    while is_idle(&self.scene.lock().unwrap()) && looked.elapsed() < 50 * LULL {
                        sleep(LULL);
                    }
                }
            }
        }
    }

    /// Does the rest of a fault that has struck, now that the operator has done what it can.
    fn see_through(&self, mishap: Mishap) -> Result<()> {
        match mishap {
            Mishap::KillBefore | Mishap::KillAfter | Mishap::LostReply => return Ok(()),
            Mishap::StaleEvents => self.api.release_events(PACE),
            Mishap::MissedEvents => self.api.expire_watches(),
            Mishap::Disturbed(disturbance) => {
                self.site.begin(disturbance)?;
                self.wait_for_lull()?;
                let mut scene = self.scene.lock().unwrap();
                scene.held_write = None;
                scene.last_request = Instant::now();
            }
        }
        self.wait_for_lull()?;
        // What is only slow lasts to the end of the phase. These two would keep it from ending as
        // it should.
        if let Mishap::Disturbed(disturbance @ (Disturbance::Pause | Disturbance::Churn)) = mishap {
            self.site.end(disturbance)?;
            self.wait_for_lull()?;
        }
        Ok(())
    }

    fn look(&self, expected: Option<&Ending>) -> Result<(Facts, Facts)> {
        if expected.is_none() && !self.site.settled()?.is_empty() {
            self.wait_for_resync();
        }
        let api = self.site.api_facts(&self.site.settled()?);
        expected.map_or(Ok(()), |expected| compare(&api, &expected.api))?;
        let engine = self.site.engine_facts();
        expected.map_or(Ok(()), |expected| compare(&engine, &expected.engine))?;
        Ok((engine, api))
    }

    /// Waits until a pass that began after this call has ended.
    fn wait_for_resync(&self) {
        let operator = self
            .scene
            .lock()
            .unwrap()
            .operator
            .clone()
            .expect("only a fault kills it");
        operator.wait_for_resync("warehouse");
    }

    /// Makes the user's writes, and returns the uid of the resource whose event is to be late.
    fn change(&self, phase: Phase, resync: &str) -> Result<Option<String>> {
        let (site, dialect) = (&self.site, self.site.dialect);
        // Doris 2.0 can only wait a drain out, and a gate needs samples.
        let samples = if dialect == Dialect::Kylin {
            "2s"
        } else {
            "1h"
        };
        let fields = format!(
            "resyncInterval: {resync}, drainTimeout: 0s, rejectionInterval: 0s, sampleInterval: {samples}"
        );
        let with_cluster = |suffix, edited| -> Vec<Resource> {
            [site.cluster(edited, &fields)]
                .into_iter()
                .chain(dialect.resources(suffix, edited))
                .collect()
        };
        let (applied, deleted) = match phase {
            Phase::Install => (with_cluster("", false), Vec::new()),
            Phase::Edit => {
                let versions = with_cluster("", false)
                    .into_iter()
                    .zip(with_cluster("", true));
                (
                    versions
                        .filter(|(old, new)| old.spec != new.spec)
                        .map(|(_, new)| new)
                        .collect(),
                    Vec::new(),
                )
            }
            Phase::Rename => {
                let versions = dialect
                    .resources("-new", true)
                    .into_iter()
                    .zip(dialect.resources("", true));
                versions.filter(|(new, old)| new.name != old.name).unzip()
            }
            Phase::Delete => (Vec::new(), with_cluster("-new", true)),
        };
        let mut late = None;
        for (verb, resource) in applied
            .iter()
            .map(|it| ("apply", it))
            .chain(deleted.iter().map(|it| ("delete", it)))
        {
            let uid = if verb == "apply" {
                site.put(resource)?
            } else {
                site.take_away(resource)?
            };
            let mut scene = self.scene.lock().unwrap();
            let write = scene.identify(Channel::User, &format!("{verb} {}", resource.id()));
            if scene.fault.take_if(|(at, _)| *at == write).is_some() {
                late = Some(uid.context("the API server gave no uid")?);
            }
            scene.writes.push(write);
        }
        Ok(late)
    }

    fn wait_for_lull(&self) -> Result<()> {
        let began = Instant::now();
        loop {
            sleep(LULL);
            if !self.keep_operator()? && self.scene.lock().unwrap().last_request.elapsed() >= LULL {
                return Ok(());
            }
            ensure!(began.elapsed() < PATIENCE, "the operator never rests");
        }
    }

    /// Starts the operator unless it runs, and tells whether it had to.
    fn keep_operator(&self) -> Result<bool> {
        let mut scene = self.scene.lock().unwrap();
        match scene
            .operator
            .as_ref()
            .map(|operator| operator.exit_status())
        {
            Some(Some(status)) => bail!("the operator has ended by itself: {status}"),
            Some(None) => return Ok(false),
            None => drop(scene),
        }
        let namespaces = format!("{},{}", self.site.name, self.site.team.name);
        let arguments = ["--leader-elect=false", "--watch-namespaces", &namespaces];
        let operator = Operator::spawn(&self.kubeconfig, &arguments, "info")?;
        operator.wait_until_ready();
        scene = self.scene.lock().unwrap();
        scene.operator = Some(operator.into());
        Ok(true)
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        // The proxies' threads share the scene, and may outlive the run.
        self.scene.lock().map(|mut scene| scene.kill()).ok();
    }
}

impl fmt::Display for Mishap {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Disturbed(disturbance) => write!(f, "{disturbance:?}"),
            other => write!(f, "{other:?}"),
        }
    }
}

impl fmt::Display for Write {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(
            f,
            "{:?} {}{}",
            self.channel,
            self.text,
            " again".repeat(self.repeat)
        )
    }
}
