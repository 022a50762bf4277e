//! Reads engines for the views, no more often than they can bear however many callers ask.
//!
//! Each cluster has one reader for each subject. A reader takes one reading at a time, gives it to
//! all who asked for the same before it began, and then rests. A caller who goes away neither stops
//! a reading nor shortens the rest.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use kube::Client;
use tokio::{
    sync::{mpsc, oneshot},
    time::{Instant, sleep, timeout},
};

use super::{guests, targets::ViewTargets};
use crate::{
    api::{Kind, ViewPart, ViewSubject},
    engine::{self, Sampler, Target},
    kubernetes_error::describe,
    model::{Detail, Id, Sample, User},
};

const REST_AFTER_LOAD: Duration = Duration::from_secs(1);
const SHORTEST_REST_AFTER_STATE: Duration = Duration::from_secs(2);
/// A reader that nobody has asked for this long ends, and closes its connections.
const LONGEST_IDLE: Duration = Duration::from_secs(15);

/// The parts of the answer, or why there is none.
pub type Answer = Result<Arc<[ViewPart]>, String>;

pub struct Readers {
    client: Client,
    targets: ViewTargets,
    running: Mutex<BTreeMap<(Id, ViewSubject), mpsc::UnboundedSender<Caller>>>,
}

struct Caller {
    user: Option<User>,
    answer: oneshot::Sender<Answer>,
}

struct Reader {
    client: Client,
    targets: ViewTargets,
    cluster: Id,
    subject: ViewSubject,
    /// The sampler of the last reading, and what it is connected to.
    sampler: Option<(Target, Box<dyn Sampler>)>,
}

impl Readers {
    pub fn new(client: Client, targets: ViewTargets) -> Self {
        Self {
            client,
            targets,
            running: Mutex::default(),
        }
    }

    /// Answers from a reading that begins after this call.
    pub async fn ask(&self, cluster: Id, subject: ViewSubject, user: Option<User>) -> Answer {
        // A name that a caller has made up must not get a reader.
        if let Err(problem) = self.targets.get(&cluster).await {
            return Err(problem.message);
        }
        let (answer, answered) = oneshot::channel();
        let sent = self.reader(cluster, subject).send(Caller { user, answer });
        match (sent, answered.await) {
            (Ok(()), Ok(answer)) => answer,
            _ => Err("its reader has stopped; try again".into()),
        }
    }

    fn reader(&self, cluster: Id, subject: ViewSubject) -> mpsc::UnboundedSender<Caller> {
        let mut running = self.running.lock().expect("no holder panics");
        running.retain(|_, reader| !reader.is_closed());
        let start = || {
            let (sender, callers) = mpsc::unbounded_channel();
            let reader = Reader {
                client: self.client.clone(),
                targets: self.targets.clone(),
                cluster: cluster.clone(),
                subject,
                sampler: None,
            };
            tokio::spawn(reader.run(callers));
            sender
        };
        let key = (cluster.clone(), subject);
        running.entry(key).or_insert_with(start).clone()
    }
}

impl Reader {
    async fn run(mut self, mut callers: mpsc::UnboundedReceiver<Caller>) {
        let mut waiting: Vec<Caller> = Vec::new();
        loop {
            while let Ok(caller) = callers.try_recv() {
                waiting.push(caller);
            }
            waiting.retain(|caller| !caller.answer.is_closed());
            let Some(first) = waiting.first() else {
                match timeout(LONGEST_IDLE, callers.recv()).await {
                    Ok(Some(caller)) => waiting.push(caller),
                    _ => return,
                }
                continue;
            };

            let user = first.user.clone();
            let began = Instant::now();
            let answer = self.read(user.as_ref()).await;
            let answer = answer.map(Arc::from).map_err(|error| describe(&*error));
            for caller in waiting.extract_if(.., |caller| caller.user == user) {
                caller.answer.send(answer.clone()).ok();
            }
            drop(answer);
            sleep(self.rest_after(began.elapsed())).await;
        }
    }

    fn rest_after(&self, reading: Duration) -> Duration {
        match self.subject {
            ViewSubject::Load => REST_AFTER_LOAD,
            // Reading then takes at most a quarter of the time, however much there is to read.
            ViewSubject::State | ViewSubject::Tenants => SHORTEST_REST_AFTER_STATE.max(reading * 3),
            ViewSubject::TenantPolicies => REST_AFTER_LOAD.max(reading * 3),
        }
    }

    async fn read(&mut self, user: Option<&User>) -> anyhow::Result<Vec<ViewPart>> {
        let target = self.targets.get(&self.cluster).await?;
        Ok(match self.subject {
            ViewSubject::Load => ViewPart::split(&self.sample(target).await?)?,
            ViewSubject::State => ViewPart::split(&engine::record(&target, user).await?)?,
            ViewSubject::Tenants => self.guests(&Kind::ALL).await?,
            ViewSubject::TenantPolicies => self.guests(&[Kind::WorkloadPolicy]).await?,
        })
    }

    async fn guests(&mut self, kinds: &[Kind]) -> anyhow::Result<Vec<ViewPart>> {
        let guests = guests::list(&self.client, &self.cluster, kinds).await?;
        Ok(ViewPart::split(&guests)?)
    }

    async fn sample(&mut self, target: Target) -> anyhow::Result<Sample> {
        let mut sampler = match self.sampler.take() {
            Some((known, sampler)) if known == target => sampler,
            _ => {
                let engine = engine::connect(&target).await?;
                engine.sampler(&target, Detail::Queries)
            }
        };
        let sample = sampler.sample().await;
        self.sampler = Some((target, sampler));
        Ok(sample)
    }
}
