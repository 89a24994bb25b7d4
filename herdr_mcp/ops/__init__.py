"""Running and maintaining an installation: up, services, health, deployment and upgrades."""
