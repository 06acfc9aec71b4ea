apiVersion: v2
name: latentscan
description: Workers and the HTTP API of latentscan. Redis, Postgres and S3 are yours to provide.
version: 0.5.0
appVersion: 0.5.0
kubeVersion: ">=1.30.0-0"
