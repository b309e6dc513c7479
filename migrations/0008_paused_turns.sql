-- Each scrape of the metrics counts the turns that wait for Continue.
CREATE INDEX paused_turns ON turns (owner, finished_at) WHERE state = 'paused';
