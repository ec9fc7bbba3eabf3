//! Every reader, on good files, on files as people save them, and on broken ones.

mod chakra;
mod columns;
mod detection;
mod examples;
mod fabrics;
mod flow_lists;
mod flow_sizes;
mod fuzz;
mod goal;
mod hostlists;
mod ibnetdiscover;
mod job_logs;
mod nccl_tests;
mod ns3_configs;
mod plain_topologies;
mod saved_files;
mod simai;
mod slurm_topologies;
mod workloads;
