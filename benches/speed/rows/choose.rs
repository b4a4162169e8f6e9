//! What a decision costs.

use anyhow::Result;
use banditd::proto::{ChooseRequest, ChooseTopKRequest, Settings, TopKMethod};

use crate::load::{Callers, Round, interleaved};
use crate::sidecar::{Mode, Sidecar};
use crate::table::{Figures, Tables, Target, Unit, whole};
use crate::valkey::Valkey;
use crate::workload::{self, NAME};

pub async fn targets(tables: &mut Tables) -> Result<()> {
    for (arms, factor) in [(10, 2.0), (100, 8.0), (1000, 50.0)] {
        let work = format!("`Choose`, {} arms, 4 × 16", whole(arms));
        let measure = async {
            let [ours, peer] = beside_peer(Callers::MANY, arms).await?;
            Ok((ours.cpu, Some(peer.cpu)))
        };
        tables.target(&work, Unit::Cpu, Target::Times(factor), measure).await?;
    }
    let work = "`ChooseBatch` of 100, 10 arms, per decision";
    tables.target(work, Unit::Cpu, Target::Times(20.0), batch()).await?;
    tables.target("`ChooseTopK`, 5 of 100", Unit::Cpu, Target::Within(1.5), top_five()).await
}

pub async fn beside_peer(callers: Callers, arms: usize) -> Result<[Round; 2]> {
    let sidecar = Sidecar::with_arms(Mode::Alone, arms).await?;
    let (mut peer, request) = (Valkey::with_arms(arms).await?, workload::choose(NAME));
    interleaved(async || {
        Ok([sidecar.choose_round(callers, &request).await?, peer.choose_round(callers, arms)?])
    })
    .await
}

async fn batch() -> Result<Figures> {
    let sidecar = Sidecar::with_arms(Mode::Alone, 10).await?;
    let (mut peer, request) = (Valkey::with_arms(10).await?, workload::batch(NAME, 100));
    let [ours, peer] = interleaved(async || {
        let ours = sidecar.busy_round(Callers::MANY, async |client, _| {
            client.choose_batch(&request).await.map(drop)
        });
        Ok([ours.await?, peer.choose_round(Callers::MANY, 10)?])
    })
    .await?;
    Ok((ours.cpu / 100.0, Some(peer.cpu)))
}

async fn top_five() -> Result<Figures> {
    let (sidecar, single) = (Sidecar::with_arms(Mode::Alone, 100).await?, workload::choose(NAME));
    let [five, one] = interleaved(async || {
        Ok([
            top_round(&sidecar, 5, TopKMethod::MpTs).await?,
            sidecar.choose_round(Callers::MANY, &single).await?,
        ])
    })
    .await?;
    Ok((five.cpu, Some(one.cpu)))
}

async fn top_round(sidecar: &Sidecar, k: usize, method: TopKMethod) -> Result<Round> {
    let (experiment, k, method) = (NAME.into(), k.try_into()?, method.into());
    let request = ChooseTopKRequest { experiment, k, method, ..Default::default() };
    sidecar.busy_round(Callers::MANY, async |client, _| client.choose_top_k(&request).await).await
}

/// One round a size: these rows look for growth, not for a few per cent.
pub async fn growth(tables: &mut Tables) -> Result<()> {
    let policies = ["auto", "thompson", "ucb", "epsilon-greedy", "greedy", "split"]
        .map(|policy| (policy, "conversion"));
    let rewards = ["pass-fail", "revenue", "score"].map(|reward| ("auto", reward));
    for (policy, reward) in policies.into_iter().chain(rewards) {
        let work = format!("`Choose` among N arms, `{policy}`, `{reward}`");
        let settings = Settings {
            policy: Some(policy.into()),
            reward: Some(reward.into()),
            ..Default::default()
        };
        tables
            .growth(&work, Unit::Cpu, 1000, async |arms| {
                cost(Mode::Alone, arms, settings.clone()).await
            })
            .await?;
    }
    let in_fleet = async |arms| cost(Mode::Fleet, arms, Settings::default()).await;
    tables.growth("`Choose` among N arms, in a fleet", Unit::Cpu, 1000, in_fleet).await?;
    tables.growth("`Choose` with N `eligible_arms` of 2 N", Unit::Cpu, 500, eligible).await?;
    for (name, method) in [("MP-TS", TopKMethod::MpTs), ("IMP-TS", TopKMethod::ImpTs)] {
        let measure = async |k| {
            let sidecar = Sidecar::with_arms(Mode::Alone, 100 * k).await?;
            Ok(top_round(&sidecar, k, method).await?.cpu)
        };
        tables.growth(&format!("`ChooseTopK`, N of 100 N, {name}"), Unit::Cpu, 10, measure).await?;
    }
    Ok(())
}

async fn cost(mode: Mode, arms: usize, settings: Settings) -> Result<f64> {
    let sidecar = Sidecar::with_settings(mode, arms, settings).await?;
    Ok(sidecar.choose_round(Callers::MANY, &workload::choose(NAME)).await?.cpu)
}

async fn eligible(count: usize) -> Result<f64> {
    let sidecar = Sidecar::with_arms(Mode::Alone, 2 * count).await?;
    let eligible_arms =
        workload::arms(2 * count).into_iter().step_by(2).map(|arm| arm.name).collect();
    let request = ChooseRequest { eligible_arms, ..workload::choose(NAME) };
    Ok(sidecar.choose_round(Callers::MANY, &request).await?.cpu)
}
