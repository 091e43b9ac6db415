conda: { tools: [bash, coreutils], server: [postgresql=12.3] }
